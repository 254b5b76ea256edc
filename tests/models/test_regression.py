import numpy as np
import pytest
from sklearn.linear_model import Ridge

from models.regression import solve_ridge


@pytest.mark.parametrize("columns", [3, 250])
def test_the_ridge_solve_agrees_with_scikit_learn_and_leaves_its_matrix_alone(columns):
    random = np.random.default_rng(0)
    X, y = random.normal(size=(40, columns)), random.normal(size=(40, 2))
    gram = X.T @ X
    expected = Ridge(0.3, fit_intercept=False).fit(X, y).coef_.T
    np.testing.assert_allclose(solve_ridge(gram, X.T @ y, 0.3), expected, atol=1e-10)
    np.testing.assert_array_equal(gram, X.T @ X)
