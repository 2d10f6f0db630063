"""Each request names its handler in a string, which mypy cannot follow."""

from pkgutil import resolve_name
from types import get_original_bases
from typing import get_args, get_origin, get_type_hints

import pytest

from exactcheck.harness.worker.protocol import Request
from exactcheck.harness.worker.server.serve import HANDLER_PACKAGE


@pytest.mark.parametrize("request_type", Request.__subclasses__(), ids=lambda request_type: request_type.__name__)
def test_handler_takes_request_and_returns_declared_response(request_type):
    parameter_type, return_type = get_type_hints(resolve_name(f"{HANDLER_PACKAGE}.{request_type.handler}")).values()
    assert (get_origin(parameter_type) or parameter_type) is request_type
    assert (return_type,) == get_args(get_original_bases(request_type)[0])
