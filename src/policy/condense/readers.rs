//! Every tool's reader.

use super::log::{Finding, Log};
use super::{compilers, go, java, javascript, linters, python, rust};

pub const FAILURES: [fn(&Log<'_>) -> Vec<Finding>; 10] = [
    compilers::errors,
    rust::errors,
    linters::errors,
    rust::panics,
    python::pytest,
    python::tracebacks,
    javascript::tap,
    javascript::stacks,
    go::read,
    java::read,
];

pub const WARNINGS: [fn(&Log<'_>) -> Vec<Finding>; 3] = [compilers::warnings, rust::warnings, linters::warnings];
