"""What an estimator's `formulate` is given."""

from typing import NamedTuple

from optkm.arrays import Array
from optkm.kernels.samples import Samples


class Task(NamedTuple):
    """The data of one problem. For a classifier, `y` is ±1 and `weight` includes the class weights.

    `X` can be read like an array. Pass it on as it is, so that the tasks of one fit share their kernel work.
    """

    X: Samples
    y: Array
    weight: Array
    name: str = ""
