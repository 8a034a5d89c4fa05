"""Just enough of torch for one step of gradient descent on a sum of squares."""

from types import SimpleNamespace

from .version import __version__  # noqa: F401


class _Weights:
    def __init__(self, value):
        self.value = value

    def square(self):
        return _Weights(self.value**2)

    def sum(self):
        return self

    def backward(self):
        pass

    def __lt__(self, other):
        return self.value < other.value


def _sgd(parameters, lr):
    def step():
        for weights in parameters:
            weights.value -= lr * 2 * weights.value

    return SimpleNamespace(step=step)


def ones(size, device):
    return _Weights(1.0)


cuda = SimpleNamespace(is_available=lambda: False)
nn = SimpleNamespace(Parameter=lambda weights: weights)
optim = SimpleNamespace(SGD=_sgd)
