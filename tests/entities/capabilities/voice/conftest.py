import pytest

from tests.support.speech import Person


@pytest.fixture(scope="session")
def person():
    return Person()


@pytest.fixture
def environ(environ, person):
    return environ | person.environ
