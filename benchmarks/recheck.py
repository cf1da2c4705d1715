"""Each model's bounds, written afresh in NumPy's long double, to check optkm's certificates. It imports no optkm.

A check returns a `Bracket`. Where a solution holds a dual point, its ends are the dual and the primal value. Where it
does not, one end is the point's objective, and the other is the best objective that a separate method can find.
"""

from itertools import combinations, combinations_with_replacement
from math import factorial
from typing import NamedTuple

import numpy as np

LONG = np.longdouble


class Bracket(NamedTuple):
    lower: float
    upper: float
    values: np.ndarray | None = None  # of the fitted function at the samples


class Space:
    """A kernel on points. It is ("poly", degree, gamma, coef0), ("exp", gamma, p, q) or ("t", p, v)."""

    def __init__(self, kernel, X):
        (kind, *settings), X, self.F = kernel, X.astype(LONG), None
        if kind == "poly":
            degree, gamma, coef0 = settings
            self.F = monomials(np.c_[np.sqrt(LONG(gamma)) * X, np.full(len(X), np.sqrt(LONG(coef0)))], degree)
            self.K, self.less_a_constant = self.F @ self.F.T, (self.F - self.F[0]) @ (self.F - self.F[0]).T
        else:
            first, second, *third = settings
            exponent = (
                first * distances(X, second) ** third[0] if kind == "exp" else second * np.log1p(distances(X, first))
            )
            self.K, self.less_a_constant = np.exp(-exponent), np.expm1(-exponent)

    def function(self, beta, coef=None):
        """Its values and its squared norm. `coef` has the weights of the monomials that are not zero."""
        if self.F is None:
            return self.K @ beta, self.norm(beta)
        w = beta @ self.F if coef is None else coef.astype(LONG)
        return self.F @ w, w @ w

    def norm(self, beta, balanced=False):
        """βᵀKβ. If β is `balanced`, whatever its sum has from rounding is left out."""
        if self.F is None:
            return beta @ self.less_a_constant @ beta + (0 if balanced else beta.sum() ** 2)
        w = beta @ (self.F - self.F[abs(beta).argmax()] if balanced else self.F)
        return w @ w

    def centred(self, weight=None):
        share = np.full(len(self.K), 1 / LONG(len(self.K))) if weight is None else weight / weight.astype(LONG).sum()
        K = self.less_a_constant - share @ self.less_a_constant
        return K - (K @ share)[:, None]


def distances(X, p):
    return (abs(X[:, None] - X) ** p).sum(axis=2) ** (1 / LONG(p))


def monomials(X, degree):
    """Features of (xᵀz) ** degree. A last column of zeros is left out."""
    X, columns = X if X[:, -1].any() else X[:, :-1], []
    for term in combinations_with_replacement(range(X.shape[1]), degree):
        count = factorial(degree) / np.prod([factorial(term.count(k)) for k in set(term)])
        columns.append(np.sqrt(LONG(count)) * X[:, term].prod(axis=1))
    return np.transpose(columns)


def inverse_form(G, g):
    """gᵀG⁺g for a semidefinite G, by elimination with pivoting."""
    G, g, first, total = G.copy(), g.copy(), G.diagonal() + np.finfo(LONG).tiny, 0
    while (G.diagonal() / first).max() > 1e-17:
        k = (G.diagonal() / first).argmax()
        total, column = total + g[k] ** 2 / G[k, k], G[k] / G[k, k]
        g, G = g - column * g[k], G - np.outer(column, G[k])
    return total


def least_squares(B, target):
    """In float64 on scaled columns. It only proposes points, which are judged in long double."""
    size = np.sqrt((B * B).sum(axis=0))
    size[size == 0] = 1
    return np.linalg.lstsq((B / size).astype(float), target.astype(float), 1e-15)[0] / size


# The support vector machines.

LOSSES = {  # the loss, the range of its slopes, and its conjugate there
    "hinge": (lambda r: np.maximum(r, 0), 0, 1, lambda a: 0 * a),
    "squared hinge": (lambda r: np.maximum(r, 0) ** 2 / 2, 0, np.inf, lambda a: a * a / 2),
    "pinball": (lambda r: np.maximum(r, -0.3 * r), -0.3, 1, lambda a: 0 * a),
    "huberized": (lambda r: np.where(r > 0.5, r - 0.25, np.maximum(r, 0) ** 2), 0, 1, lambda a: a * a / 4),
    "squared": (lambda r: r * r / 2, -np.inf, np.inf, lambda a: a * a / 2),
    "quantile": (lambda r: np.maximum(0.75 * r, -0.25 * r), -0.25, 0.75, lambda a: 0 * a),
    "epsilon": (lambda r: np.maximum(abs(r) - 0.1, 0), -1, 1, lambda a: 0.1 * abs(a)),
    "huber": (lambda r: np.where(abs(r) > 1, abs(r) - 0.5, r * r / 2), -1, 1, lambda a: a * a / 2),
}
ON_MARGIN = "hinge", "squared hinge", "pinball", "huberized"


def balanced(beta):
    """β with its heavier sign scaled down, so that it adds up to zero."""
    up, down = beta[beta > 0].sum(), -beta[beta < 0].sum()
    return beta * np.where(beta > 0, min(1, down / up) if up else 0, min(1, up / down) if down else 0)


def dual_gain(y, cost, beta, loss="hinge", free=True):
    """A feasible β near this one, and its dual value but for -½ βᵀKβ."""
    (_, low, high, conjugate), sign = LOSSES[loss], y if loss in ON_MARGIN else 1
    beta = sign * cost * np.clip(sign * beta.astype(LONG) / cost, low, high)
    beta = balanced(beta) if free else beta
    return beta, beta @ (y - free * LONG(np.median(y))) - cost @ conjugate(sign * beta / cost)


def total_loss(y, cost, f, loss="hinge"):
    return cost @ LOSSES[loss][0]((y if loss in ON_MARGIN else 1) * (y - f))


def risk(space, y, cost, beta, b, coef, loss="hinge", bias="free"):
    (f, norm), penalized = space.function(beta.astype(LONG), coef), bias == "penalized"
    level = LONG(0 if loss in ON_MARGIN else b)  # Targets near 1e9 would leave too few digits for f.
    upper = (norm + penalized * b * b) / 2 + total_loss(y - level, cost, f + (b - level), loss)
    beta, gain = dual_gain(y, cost, beta, loss, bias == "free")
    return Bracket(gain - (space.norm(beta, bias == "free") + penalized * beta.sum() ** 2) / 2, upper, f + b)


def hard_margin(space, y, alpha, b, coef):
    (f, norm), beta = space.function(y * alpha.astype(LONG), coef), balanced(y * alpha.astype(LONG))
    least = (y * (f + b)).min()
    return Bracket(y @ beta - space.norm(beta, True) / 2, norm / 2 / least**2 if least > 0 else np.inf, f + b)


def shared_weight(X, y, weight):
    """The weight that each class can put on rows which the other has too."""
    equal = distances(X, 1) == 0
    return (np.minimum(equal @ (weight * (y > 0)), equal @ (weight * (y < 0))) / equal.sum(axis=1)).sum()


def hulls_meet(space, X, y, beta):
    """Whether β shows a common point: in each standardised feature, or else by equal rows with opposite labels."""
    if space.F is None:
        return shared_weight(X, y, 1.0) > 0
    F = space.F - space.F[0] if (y < 0).any() else space.F
    return (abs(beta @ F) <= 1e-5 * abs(beta).sum() * abs(F).max(axis=0)).all()


def nu_machine(space, y, weight, nu, alpha, b, rho, coef):
    (f, norm), total, beta = space.function(y * alpha.astype(LONG), coef), nu * weight.sum(), y * alpha.astype(LONG)
    sums = [alpha[y == side].sum() * len(set(y)) for side in set(y)]
    feasible = np.allclose(sums, total, 1e-8, 0) and (abs(alpha - weight / 2) <= weight / 2 + 1e-9 * total).all()
    lower = rho * total - norm / 2 - weight @ np.maximum(rho - y * (f + b), 0)
    return Bracket(max(lower, 0), space.norm(beta, len(sums) == 2) / 2 if feasible else np.inf)


def margin_mixture(spaces, y, cost, p, eta, beta, dual, b):
    fs, norms = zip(*(space.function(beta.astype(LONG)) for space in spaces), strict=True)
    inside, f = eta.min() >= 0 and np.linalg.norm(eta, p) <= 1 + 1e-9, eta @ np.array(fs) + b
    dual, gain = dual_gain(y, cost, dual)
    most = np.linalg.norm([space.norm(dual, True) for space in spaces], np.inf if p == 1 else p / (p - 1))
    return Bracket(gain - most / 2, eta @ norms / 2 + total_loss(y, cost, f) if inside else np.inf, f)


def easy_mixture(spaces, y, weight, lam, gamma):
    gamma = gamma.astype(LONG) / np.where(y > 0, *(gamma[y == side].astype(LONG).sum() for side in (1, -1)))
    beta = y * gamma
    f = sum(s.less_a_constant @ beta if s.F is None else (s.F - s.F[0]) @ (beta @ (s.F - s.F[0])) for s in spaces)
    value = (1 - lam) * sum(space.norm(beta, True) for space in spaces) + lam * gamma @ (gamma / weight)
    gradient = 2 * (1 - lam) * y * f + 2 * lam * gamma / weight
    return Bracket(gradient[y > 0].min() + gradient[y < 0].min() - value, value)


def quadratic_surface(X, y, weight, cost, alpha, surface):
    """`surface` is ½ sᵀAs + bᵀs - c of s = (x - centre) · factor."""
    centre, factor, A, b, c = (part[0].astype(LONG) for part in vars(surface).values())
    S = (X - centre) * factor
    f = ((S @ A / 2 + b) * S).sum(axis=1) - c
    # Writing the surface in these units rounds it. A slightly steeper one restores the margins, and also gives a bound.
    square = weight @ (((S @ A + b) * factor) ** 2).sum(axis=1)
    upper = min(t * t * square + total_loss(y, cost, t * f) for t in 1 + np.append(0, np.geomspace(1e-12, 1e-5, 50)))
    (n, d), (i, j), X = X.shape, np.triu_indices(X.shape[1]), (X - centre) * (factor > 0)
    M = np.zeros((n, d, len(i) + d), LONG)  # the gradients of the terms
    M[:, i, np.arange(len(i))], M[:, j, np.arange(len(i))], M[:, :, len(i) :] = X[:, j], X[:, i], np.eye(d)
    M, (beta, gain) = (M * np.sqrt(weight)[:, None, None]).reshape(n * d, -1), dual_gain(y, cost, y * alpha)
    return Bracket(gain - inverse_form(M.T @ M, beta @ lift(X)) / 4, upper, f)


def lift(X):
    i, j = np.triu_indices(X.shape[1])
    return np.c_[X[:, i] * X[:, j] / (1 + (i == j)), X]


# The smooth SVM.


def _rational(a, power, q):
    return (1 + a) ** power / (2 * np.polyval(q, a * a))


KINKS = {
    "exact": lambda a: 0 * a,
    "sigmoid": lambda a: np.log1p(np.exp(a)),
    "p2": lambda a: (1 + a) ** 2 / 4,
    "p4": lambda a: (1 + a) ** 3 * (3 - a) / 16,
    "t3": lambda a: (1 + a) ** 3 / 6,
    "t5": lambda a: (1 + a) ** 4 * (3 - 2 * a) / 20,
    "pade22": lambda a: _rational(a, 5, [1, 10, 5]),
    "pade33": lambda a: _rational(a, 7, [1, 21, 35, 7]),
}


def smooth_risk(Z, y, cost, smoothing, k, u):
    """The rival takes Newton steps from u, with derivatives by differences."""
    Z, u, h = y[:, None] * np.c_[Z.astype(LONG), np.ones(len(Z))], u.astype(LONG), LONG(1e-7) / k

    def terms(r):
        a = -(abs(k * r) if smoothing == "sigmoid" else np.minimum(abs(k * r), 1))
        return cost * (np.maximum(r, 0) + KINKS[smoothing](a) / k) ** 2 / 2

    def value(u):
        return u @ u / 2 + terms(1 - Z @ u).sum(axis=-1)

    best = u
    for _ in range(3):
        left, here, right = terms(1 - Z @ best + h * np.array([[-1], [0], [1]]))
        root = np.sqrt(np.maximum(left - 2 * here + right, 1e-300)) / h
        target = np.r_[(right - left) / (2 * h) / root * (root > 1e-100), -best]
        step = least_squares(np.r_[root[:, None] * Z, np.eye(len(u))], target)
        best = min((best + share * step for share in (0, 1, 0.3, 0.1, 1e-2, 1e-3)), key=value)
    return Bracket(value(best), value(u), y * (Z @ u))


# The minimax machines.


def standardised(X, weight):
    X = X - X[weight.argmax()].astype(LONG)
    X = X - weight @ X / weight.sum()
    deviation = np.sqrt(weight @ X**2 / weight.sum())
    return X / np.where(deviation > 0, deviation, np.inf), deviation


def minimax(Z, y, weight, penalty, w, lasso=0):
    """σ₊ + σ₋ + Σ lasso_j |w_j| with wᵀRw = wᵀ penalty w. The rival reweights least squares, starting from w."""
    Z, w, noise = Z - Z[weight.argmax()], w.astype(LONG), 1e-18 * abs(Z).max(axis=0)
    shares = [weight * (y == side) / weight[y == side].astype(LONG).sum() for side in (-1, 1)]
    delta, spreads = (shares[1] - shares[0]) @ Z, [np.sqrt(share)[:, None] * (Z - share @ Z) for share in shares]
    if not delta @ w > 0:
        return Bracket(*[np.inf if (abs(delta) <= 1e-7 * abs(Z).max(axis=0)).all() else 0, np.inf])
    size = np.sqrt(abs(penalty.diagonal())) + 1e-300
    eigenvalues, axes = np.linalg.eigh((penalty / size / size[:, None]).astype(float))
    root = np.sqrt(np.maximum(eigenvalues, 0))[:, None] * axes.T * size

    def sigmas(w):
        return np.sqrt(
            [((spread @ w) ** 2).sum() + w @ penalty @ w + 1e-18 * (abs(w) @ size) ** 2 for spread in spreads]
        )

    def value(w):
        return (sigmas(w).sum() + (lasso * abs(w)).sum()) / (delta @ w) if delta @ w > 0 else np.inf

    best, rival = value(w), w / (delta @ w)
    for _ in range(8):
        B = [np.r_[spread, root] / np.sqrt(sigma + 1e-9) for spread, sigma in zip(spreads, sigmas(rival), strict=True)]
        B = np.vstack([*B, np.diag(lasso / np.sqrt(lasso * abs(rival) + 1e-9)), delta])
        rival = least_squares(B, np.eye(len(B))[-1])  # The last row only sets the scale.
        if not delta @ rival > 0:
            break
        rival = rival / (delta @ rival)
        best = min(best, value(rival) + noise @ abs(rival))  # A huge rival could otherwise fit the rounding of Z.
    return Bracket(best, value(w))


# Criteria and components.


def alignment(spaces, y, weight, u):
    """The rival tries each set of kernels that may have a weight."""
    Y = Space(("poly", 1, 1, 0), y[:, None]).centred(weight)
    root = np.sqrt(np.outer(weight, weight)).ravel()
    A, target = np.transpose([space.centred(weight).ravel() * root for space in spaces]), Y.ravel() * root

    def value(u):
        return (A @ u) @ (A @ u - 2 * target)

    best = value(u)
    for some in (list(some) for count in range(len(u)) for some in combinations(range(len(u)), count + 1)):
        rival = np.zeros(len(u), LONG)
        rival[some] = np.maximum(least_squares(A[:, some], target), 0)
        best = min(best, value(rival))
    return Bracket(best, value(u))


def polarization(X, y, weight, ps, omega, vs):
    """For t kernels with v from 0.1 to 1, and the entropic regulariser. The rival searches a grid."""
    X = X.astype(LONG)
    B = np.outer(weight, weight) * np.where(y[:, None] == y, 1 / (1 + distances(X, 2)), -1)
    scores, peaks = [], []
    for p, v in zip(ps, vs, strict=True):
        decay, low, high = np.log1p(distances(X, p)).ravel().astype(float), 0.1, 1.0
        for _ in range(5):
            grid = np.linspace(low, high, 21)
            best = (values := np.exp(-np.outer(grid, decay)) @ B.ravel()).argmax()
            low, high = grid[max(best - 1, 0)], grid[min(best + 1, 20)]
        scores.append(np.exp(-v * decay) @ B.ravel())
        peaks.append(values[best])
    strength, top = np.ptp(peaks) / 4 + 1e-300, max(peaks)
    value = omega @ scores - strength * omega @ np.log(omega + 1e-300)
    return Bracket(value, top + strength * np.log(np.exp((peaks - top) / strength).sum()))


def components(space, V):
    K = space.centred()
    return Bracket(np.trace(V.T @ K @ V), np.linalg.eigvalsh(K.astype(float))[-V.shape[1] :].sum())
