import numpy as np
import pytest

from bidshade.shading.exploration.density import carried_utility, neighbours, normalize

# The first is near the next two (cosine 0.96), which are not near each other (0.84). The last is an outlier.
EMBEDDING = np.array([[2, 0], [24, 7], [24, -7], [0, 3]], np.float32)


def links():
    return neighbours(EMBEDDING, normalize(EMBEDDING), np.eye(4, dtype=bool))


def test_similarity_of_equations_7_and_8_gives_an_outlier_no_neighbours():
    assert links() == pytest.approx(np.array([[0, 0.48, 0.48, 0], [0.96, 0, 0, 0], [0.96, 0, 0, 0], [0, 0, 0, 0]]))


def test_utility_of_equations_9_and_10():
    utility = np.array([[1.0], [2], [3], [4]])
    # One iteration gives 3.4, 2.96, 3.96 and 4.
    spread = utility + links() @ carried_utility(normalize(EMBEDDING), utility)
    assert spread[:, 0] == pytest.approx([6.7216, 6.224, 7.224, 4])
