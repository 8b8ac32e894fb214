//! Proposes a project's check from the files at its root.

use std::path::Path;

pub fn propose_check(root: &Path) -> Option<String> {
    let has = |name: &str| root.join(name).exists();
    let read = |name: &str| std::fs::read(root.join(name)).ok().and_then(|bytes| brant::decode_document(&bytes));
    let package = read("package.json").and_then(|text| serde_json::from_str::<serde_json::Value>(&text).ok());
    let script = package.as_ref().and_then(|package| package["scripts"]["test"].as_str());
    let has_script = script.is_some_and(|script| !script.contains("no test specified"));
    let has_target = |target| read("Makefile").is_some_and(|text| text.lines().any(|line| line.starts_with(target)));
    let is_python = ["pyproject.toml", "pytest.ini", "setup.py", "tox.ini"].into_iter().any(has);
    let is_workspace = read("Cargo.toml").is_some_and(|text| text.contains("[workspace]"));
    let is_gradle =
        has("build.gradle") || has("build.gradle.kts") || has("settings.gradle") || has("settings.gradle.kts");
    let made_by_uv = read(".venv/pyvenv.cfg").is_none_or(|text| text.contains("\nuv ="));
    let has_cmake_build = has("build/CMakeCache.txt");
    let proposals = [
        (is_workspace, "cargo test --workspace"),
        (has("Cargo.toml"), "cargo test"),
        (has("go.mod"), "go test ./..."),
        (has_script && has("pnpm-lock.yaml"), "pnpm test"),
        (has_script && has("yarn.lock"), "yarn test"),
        (has_script, "npm test"),
        (has("uv.lock") && made_by_uv, "uv run pytest"),
        (is_python && has(".venv"), ".venv/bin/python -m pytest"),
        (is_python && has("venv"), "venv/bin/python -m pytest"),
        (has("poetry.lock"), "poetry run pytest"),
        (has("Pipfile.lock"), "pipenv run pytest"),
        (is_python, "python3 -m pytest"),
        (has("pom.xml") && has("mvnw"), "./mvnw --offline test"),
        (has("pom.xml"), "mvn --offline test"),
        (has("gradlew"), "./gradlew --offline test"),
        (is_gradle, "gradle --offline test"),
        (has_cmake_build, "ctest --test-dir build --output-on-failure"),
        (has_target("test:"), "make test"),
        (has_target("check:"), "make check"),
        (
            has("CMakeLists.txt"),
            "cmake -S . -B build && cmake --build build && ctest --test-dir build --output-on-failure",
        ),
        (has(".pre-commit-config.yaml"), "pre-commit run --all-files"),
    ];
    proposals.into_iter().find_map(|(fits, check)| fits.then(|| check.to_owned()))
}
