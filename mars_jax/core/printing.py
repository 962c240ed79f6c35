"""Maps as lines of text, on the host."""

import numpy as np

_SYMBOLS = np.frombuffer(b"?.#", np.uint8)


def map_lines(known: np.ndarray, obstacles: np.ndarray, rovers: np.ndarray) -> list[str]:
    """Draw bool[H, W] `obstacles` where they are `known`, and rovers at int[..., 2] positions."""
    symbols = _SYMBOLS.take(known.astype(np.uint8) + (known & obstacles))
    height, width = obstacles.shape
    for x, y in rovers.reshape(-1, 2).tolist():
        if 0 <= y < height and 0 <= x < width:
            symbols[y, x] = ord("@")
    text = symbols.tobytes().decode()
    return [text[i : i + width] for i in range(0, len(text), width)]


def dimensions(shape: tuple[int, ...]) -> str:
    return "×".join(map(str, shape))
