"""What the tests of the readers share."""

import io
import tempfile
import zipfile
from pathlib import Path
from types import SimpleNamespace

import numpy as np
from scipy import sparse

from mpidooco.data.sources import open_data
from mpidooco.parallel.world import World
from mpidooco.settings import parse_settings


def read(data, folder=None, learners=None, **settings):
    """What a run would be fed: features[T, n, b, d], targets and row numbers[T, n, b], and notes."""
    with tempfile.TemporaryDirectory() as scratch:
        given = parse_settings({"data": data, **settings})
        problem, resolved = open_data(given, World(), Path(folder or scratch), learners, 2)
    samples = problem.stream.read(0, problem.rounds, range(problem.learners))
    is_sparse = sparse.issparse(samples.features)
    features = samples.features.toarray() if is_sparse else samples.features
    return SimpleNamespace(
        features=features.reshape(*samples.targets.shape, -1),
        targets=samples.targets * problem.target_scale + problem.target_centre,
        rows=samples.rows,
        sparse=is_sparse,
        notes="\n".join(problem.notes["data"]),
        problem=problem,
        settings=resolved,
    )


def assert_same(found, expected):
    np.testing.assert_allclose(found.features, expected.features, atol=1e-10)
    np.testing.assert_allclose(found.targets, expected.targets, atol=1e-10)


def write(path, text):
    path.write_bytes(text if isinstance(text, bytes) else text.encode())
    return path


def zipped(members):
    with zipfile.ZipFile(content := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, text in members.items():
            archive.writestr(name, text)
    return content.getvalue()
