"""Regular expressions that are compiled on first use."""

import pkgutil
import re
from importlib import import_module

import pytest

import hpcsubmit
from hpcsubmit.model.regexes import lazy_re


def test_it_serves_as_a_compiled_expression():
    word = lazy_re("a+", re.I)
    assert (word.findall("Aa b a"), re.sub(word, "-", "bAb"), word.pattern) == (["Aa", "a"], "b-b", "a+")


def test_a_fault_shows_only_on_use_so_every_constant_is_tried_here():
    broken = lazy_re("(")
    with pytest.raises(re.error):
        broken.search("")
    names = (each.name for each in pkgutil.walk_packages(hpcsubmit.__path__, "hpcsubmit."))
    modules = [import_module(name) for name in names if not name.endswith("__main__")]
    constants = [value for module in modules for value in vars(module).values() if type(value) is type(broken)]
    assert len(constants) > 100 and all(each.groups >= 0 for each in constants)
