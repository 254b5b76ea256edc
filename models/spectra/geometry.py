"""Small array functions that the classifiers and the novelty check share."""

import numpy as np

from common.arrays import Floats

# Narrower bands than this add noise and cost, and no information about a rock.
MOST_POINTS = 360


def binned(values: Floats, points: int) -> Floats:
    """Means of neighbouring bands: (rows, bands) -> (rows, points)."""
    starts = np.arange(points) * values.shape[1] // points
    return np.asarray(
        np.add.reduceat(values, starts, axis=1) / np.diff(starts, append=values.shape[1])
    )


def points_for(bands: int) -> int:
    """Near MOST_POINTS or below, with bins of equal size but for a remainder."""
    return bands // -(-bands // MOST_POINTS)


def distances(rows: Floats, others: Floats) -> Floats:
    squares = rows @ (-2 * others.T)
    squares += np.einsum("ij,ij->i", rows, rows)[:, None]
    squares += np.einsum("ij,ij->i", others, others)
    return np.asarray(np.sqrt(np.maximum(squares, 0, out=squares), out=squares))


def principal_axes(centred: Floats, most: int) -> tuple[Floats, Floats]:
    """The spread along each of the leading axes, and the axes as columns."""
    rows, columns = centred.shape
    variances, axes = np.linalg.eigh(centred @ centred.T if rows < columns else centred.T @ centred)
    kept = np.flatnonzero(variances > 1e-12 * variances[-1])[::-1][:most]
    sizes, axes = np.sqrt(variances[kept]), axes[:, kept]
    return sizes / np.sqrt(rows), centred.T @ axes / sizes if rows < columns else axes
