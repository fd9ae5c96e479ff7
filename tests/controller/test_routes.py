from jupyter_deque.controller.api.openapi import ROUTES


def test_each_route_that_is_served_is_described_and_so_has_its_rights_tested(bench):
    served = {(route.method, route.path) for routes in bench.parts.api.routes.values() for route, _ in routes}
    assert served == {(route.method, route.path) for route in ROUTES}
