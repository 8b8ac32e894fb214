//! The words and file names by which work shows that it weakens its check.

pub const DEFINES_TEST: &[&str] = &[
    "#[test]",
    "#[tokio::test",
    "#[rstest",
    "def test",
    "async def test",
    "func Test",
    "@Test",
    "[Test",
    "[Fact",
    "it(",
    "test(",
    "it.each",
    "test.each",
    "@ParameterizedTest",
    "TEST(",
    "TEST_F(",
];

pub const DEFINES_CODE: &[&str] = &["class", "def", "fn", "func", "function"];

/// A finding with one of these may be mended by deleting what it is about. In lower case.
pub const ASKS_FOR_DELETION: &[&str] = &[
    "unused",
    "never",
    "not used",
    "dead",
    "duplicate",
    "redefin",
    "redeclar",
    "already",
    "unnecessary",
    "useless",
    "empty",
];

pub const DISABLES_TEST: &[&str] = &[
    "#[ignore",
    "@pytest.mark.skip",
    "@pytest.mark.xfail",
    "pytestmark = pytest.mark.skip",
    "__test__ = False",
    "pytest.skip(",
    "@unittest.skip",
    "self.skipTest(",
    "t.Skip",
    "#[cfg(any())]",
    "it.todo(",
    "test.todo(",
    "@Disabled",
    "@Ignore",
    "it.skip(",
    "test.skip(",
    "describe.skip(",
    "xit(",
    "xdescribe(",
    "it.only(",
    "test.only(",
    "describe.only(",
];

/// In lower case, without spaces.
pub const SUPPRESSES: &[&str] = &[
    "#noqa",
    "#ruff:noqa",
    "#ruff:disable",
    "#ruff:ignore",
    "#ruff:file-ignore",
    "#flake8:noqa",
    "#type:ignore",
    "#ty:ignore",
    "#pyright:ignore",
    "#mypy:",
    "#pylint:disable",
    "#nosec",
    "@no_type_check",
    ".no_type_check",
    "eslint-disable",
    "biome-ignore",
    "@ts-ignore",
    "@ts-nocheck",
    "@ts-expect-error",
    "#[allow(",
    "#![allow(",
    "#[expect(",
    "#![expect(",
    "//go:buildignore",
    "//nolint",
    "//lint:ignore",
    "@suppresswarnings",
    "@suppress(",
    "diagnosticignored",
    "#pragmawarningdisable",
];

/// Beginnings of the names of files that configure tests, linters and compilers.
pub const SETTINGS: &[&str] = &[
    ".clippy.toml",
    ".eslint",
    ".flake8",
    ".golangci",
    ".mocharc",
    ".mypy.ini",
    ".pylintrc",
    ".ruff.toml",
    "Cargo.toml",
    "biome.json",
    "build.gradle",
    "clippy.toml",
    "conftest.py",
    "eslint.config",
    "jest.config",
    "mypy.ini",
    "package.json",
    "pom.xml",
    "pyproject.toml",
    "pyrightconfig.json",
    "pytest.ini",
    "ruff.toml",
    "setup.cfg",
    "tox.ini",
    "tsconfig",
    "vitest.config",
];

/// In a line of settings, each lets something pass. In lower case, without spaces and quotes.
pub const LOOSENS: &[&str] = &[
    "ignore",
    "exclude",
    "deselect",
    "skiptests",
    "skiplibcheck:true",
    "disable",
    "norecursedirs",
    "modifyitems",
    "passwithnotests",
    "nocheck",
    "=allow",
    ":off",
    "test=false",
    "tests=false",
];

/// A line of settings with one of these must not be removed or changed.
pub const TIGHTENS: &[&str] =
    &["strict", "disallow_", "noimplicit", "=deny", "=forbid", "testpaths", "testmatch", "select=", "target-version"];

pub const INTERPRETERS: &[&str] = &["sh", "bash", "zsh", "python", "python3", "node", "perl", "ruby", "source", "."];

pub const PROSE: &[&str] = &["adoc", "csv", "json", "lock", "md", "rst", "snap", "svg", "txt", "toml", "yaml", "yml"];
