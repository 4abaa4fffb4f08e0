"""Sample data, and a project made of it. The articles and dialogues are model-written and fictional."""
