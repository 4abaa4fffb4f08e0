"""Reads the names that version 0.1.0 stored in weights and checkpoints."""

from collections.abc import Container, Mapping

from torch import Tensor

_RENAMED_MODULES = {
    "own_in": "self_attention_input",
    "own_out": "self_attention_output",
    "source_in": "cross_attention_input",
    "source_out": "cross_attention_output",
    "source_keys_and_values": "cross_attention_keys_values",
    "forwards": "forward_layers",
    "backwards": "backward_layers",
    "mix": "attention_output",
}


def migrate_weight_names(weights: Mapping[str, Tensor], expected_names: Container[str]) -> dict[str, Tensor]:
    """An expected name stays, because a pretrained model may use one of the old names itself."""

    def migrate_name(name: str) -> str:
        return ".".join(_RENAMED_MODULES.get(part, part) for part in name.split("."))

    return {name if name in expected_names else migrate_name(name): tensor for name, tensor in weights.items()}


def migrate_checkpoint_metadata(metadata: Mapping[str, str]) -> dict[str, str]:
    return {"training_state" if key == "standing" else key: value for key, value in metadata.items()}
