"""The F distribution's tail. Importing SciPy's would add 13 MB, a tenth of the daemon's memory."""

from math import exp, inf, lgamma, log, log1p


def _beta_share(a: float, b: float, x: float) -> float:
    """The regularised incomplete beta function, by its continued fraction (DLMF 8.17.22)."""
    if x <= 0 or x >= 1:
        return float(x >= 1)
    if x > (a + 1) / (a + b + 2):  # the fraction converges quickly only below this
        return 1 - _beta_share(b, a, 1 - x)
    # Lentz's method: the value is the running product of `upper / lower`.
    fraction, upper, lower = 1.0, 1.0, inf
    for step in range(1, 2000):
        m = step // 2
        term = (-(a + m) * (a + b + m) if step % 2 else m * (b - m)) * x / ((a + step - 1) * (a + step))
        upper, lower = 1 + term / upper, 1 + term / lower
        fraction *= upper / lower
        if step % 2 and abs(upper / lower - 1) < 1e-13:
            break
    return exp(lgamma(a + b) - lgamma(a) - lgamma(b) + a * log(x) + b * log1p(-x)) / (a * fraction)


def f_tail(ratio: float, upper_dof: float, lower_dof: float) -> float:
    """The chance that an F variable is above `ratio`.

    >>> round(f_tail(2.978, 10, 10), 4)
    0.05
    """
    return _beta_share(lower_dof / 2, upper_dof / 2, lower_dof / (lower_dof + upper_dof * ratio))
