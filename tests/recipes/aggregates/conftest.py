from tests.operations.conftest import new_world, world  # noqa: F401
