"""The third schedule, beside the pool and the ring: data stay on their ranks, and vectors travel.

The root runs an iterative method. Whenever that needs all ranks' data it sends out a request, and
gets the sum of their answers. The other ranks do nothing but answer.
"""

import contextlib
import operator
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple, TypeVar

from hpcgen.errors import HpcgenError
from hpcgen.runtime.comm import Communicator
from hpcgen.runtime.comm.base import expected_failure

T = TypeVar("T")

Ask = Callable[[Any], Any]


class _End(NamedTuple):
    """The root's last message."""

    failure: HpcgenError | None


def serve(comm: Communicator, answer: Ask, lead: Callable[[Ask], T]) -> T | None:
    """All ranks: run lead(ask) on the root, where its value is returned, and answer its requests.

    The answers are added in an order that depends on the number of ranks, so their sum should be
    exact. A failure or a stop of any rank is raised by ask(), and then on all ranks.
    """

    def add_answers(request: Any) -> Any:
        return comm.reduce(comm.everywhere(partial(answer, request)), operator.iadd)

    value = None
    message: Any
    if comm.is_root:
        try:
            value = lead(lambda request: add_answers(comm.broadcast(request)))
            message = _End(None)
        except Exception as error:
            message = _End(expected_failure(error))
        comm.broadcast(message)
    else:
        while not isinstance(message := comm.broadcast(None), _End):
            with contextlib.suppress(HpcgenError):  # which the root meets too, and sends last
                add_answers(message)
    if message.failure:
        raise message.failure
    return value
