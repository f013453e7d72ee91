"""What this machine does well, from which the dtype and the attention routine are chosen."""

import torch


def has_fast_bfloat16(device: str) -> bool:
    """Says whether the device multiplies bfloat16 with instructions of its own. Without them it is the slower dtype."""
    if device == "cuda":
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    return _cpu_has("avx512_bf16") or _cpu_has("amx_bf16")


def tiles_beat_the_fused_kernel() -> bool:
    """Says whether bfloat16 attention is faster as plain products. PyTorch's fused CPU kernel uses only AMX's."""
    return _cpu_has("avx512_bf16") and not _cpu_has("amx_bf16")


def _cpu_has(feature: str) -> bool:
    return bool(torch.cpu.get_capabilities().get(feature))
