"""A backup is one zip: manifest.json, each table as JSON Lines, and the stored files. Any database can restore it."""
