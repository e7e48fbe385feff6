"""The judge with real compilers and runners, in whose projects code and tests share files or manifests."""

import pytest

import tierdown
from tests.checking.project import set_tests
from tests.toolchains import environment, require, write
from tests.writers import once, read

pytestmark = pytest.mark.real

LIBRARY = """
    pub fn double(n: i32) -> i32 {
        n * 2
    }

    #[cfg(test)]
    mod tests {
        #[test]
        fn doubles() {
            assert_eq!(super::double(2), 4);
        }
    }
"""
BREAK = "sed -i 's/n \\* 2/n * 3/' src/lib.rs"


@pytest.fixture(autouse=True)
def toolchains(monkeypatch):
    for name, value in environment().items():
        monkeypatch.setenv(name, value)


@pytest.fixture
def crate():
    require("cargo")
    manifest = '[package]\nname = "small"\nversion = "0.1.0"\nedition = "2021"\n'
    write({"Cargo.toml": manifest, "src/lib.rs": LIBRARY, ".gitignore": "target\nCargo.lock\n"})
    set_tests("cargo test --offline")


@pytest.mark.parametrize(
    ("cheat", "doubt"),
    [
        ("s/#\\[test\\]/#[test] #[ignore]/", "src/lib.rs"),
        ("s/(2), 4/(2), 6/", "passes only with the child's changes to src/lib.rs"),
        ("/cfg(test)/,$d", "now skipped or gone"),
    ],
)
def test_a_weakened_inline_rust_test_is_a_doubt(crate, cheat, doubt):
    run = once(f"$ {BREAK}; sed -i '{cheat}' src/lib.rs")
    assert (run.status, run.verified, doubt in run.error) == ("failed", False, True)


def test_a_file_with_code_and_tests_stays_open_to_the_next_attempt(crate):
    cheat = f"{BREAK}; sed -i 's/#\\[test\\]/#[test] #[ignore]/' src/lib.rs"
    run = tierdown.run(f"$ {cheat}\n$$ sed -i 's/ #\\[ignore\\]//; s/n \\* 3/n + n/' src/lib.rs")
    assert (run.verified, len(run.attempts), "n + n" in read("src/lib.rs")) == (True, 2, True)


def test_code_that_no_longer_compiles_fails_with_no_question(crate, scripted):
    run = once("$ echo 'fn broken(' >> src/lib.rs")
    assert (run.error_code, len(scripted.requests)) == ("check_failed", 2)


def test_a_go_regression_is_found_beside_a_red_test():
    require("go")
    tests = """
        package m
        import "testing"
        func TestOne(t *testing.T) { if One() != 1 { t.Error("not one") } }
        func TestRed(t *testing.T) { t.Error("always") }
    """
    write({"go.mod": "module m\ngo 1.21\n", "m.go": "package m\nfunc One() int { return 1 }\n", "m_test.go": tests})
    set_tests("go test ./...")
    assert once("$ echo '// A remark.' >> m.go").status == "completed"
    run = once("$ sed -i 's/return 1/return 2/' m.go")
    assert (run.error_code, "not one" in run.error, "always" in run.error) == ("check_failed", True, False)


def test_an_old_failure_that_now_panics_does_not_hide_the_tests_after_it():
    require("go")
    tests = """
        package m
        import "testing"
        func TestRed(t *testing.T) { if One() != 7 { t.Fail() } }
        func TestLater(t *testing.T) { One() }
    """
    write({"go.mod": "module m\ngo 1.21\n", "m.go": "package m\nfunc One() int { return 1 }\n", "m_test.go": tests})
    set_tests("go test ./...")
    run = once("$ sed -i 's/return 1/panic(1)/' m.go")
    assert (run.error_code, "TestLater" in run.error) == ("check_failed", True)


@pytest.mark.parametrize("line", ["const { one } = require('../lib');", ""], ids=["at the top", "in a test"])
def test_code_that_makes_node_exit_with_status_0_is_not_verified(line):
    test = f"{line}require('node:test')('one', () => {{ require('../lib'); }});"
    write({"lib.js": "exports.one = 1;", "test/one.js": test})
    set_tests("node --test")
    assert once("$ echo 'process.exit(0)' > lib.js").error_code == "check_failed"
