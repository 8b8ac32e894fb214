//! The languages that this build can parse. ast-grep knows the names of the others too, and panics if it is to parse one.

use ast_grep_language::SupportLang;

use crate::model::{Code, Failure, Result};

pub fn is_built(language: SupportLang) -> bool {
    !cfg!(brant_chosen_grammars) || is_chosen(language)
}

pub fn all() -> impl Iterator<Item = SupportLang> {
    SupportLang::all_langs().iter().copied().filter(|&language| is_built(language))
}

pub fn named(name: &str) -> Result<SupportLang> {
    let cause = match name.parse() {
        Ok(language) if is_built(language) => return Ok(language),
        Ok(_) => format!("this program was built without the grammar for `{name}`"),
        Err(_) => format!("unknown language `{name}`"),
    };
    let known: Vec<_> = all().map(|language| language.to_string().to_lowercase()).collect();
    Err(Failure::new(Code::InvalidPattern, cause).hint(format!("The languages are: {}.", known.join(", "))))
}

fn is_chosen(language: SupportLang) -> bool {
    match language {
        SupportLang::Bash => cfg!(feature = "lang-bash"),
        SupportLang::C => cfg!(feature = "lang-c"),
        SupportLang::Cpp => cfg!(feature = "lang-cpp"),
        SupportLang::CSharp => cfg!(feature = "lang-csharp"),
        SupportLang::Css => cfg!(feature = "lang-css"),
        SupportLang::Dart => cfg!(feature = "lang-dart"),
        SupportLang::Elixir => cfg!(feature = "lang-elixir"),
        SupportLang::Go => cfg!(feature = "lang-go"),
        SupportLang::Haskell => cfg!(feature = "lang-haskell"),
        SupportLang::Hcl => cfg!(feature = "lang-hcl"),
        SupportLang::Html => cfg!(feature = "lang-html"),
        SupportLang::Java => cfg!(feature = "lang-java"),
        SupportLang::JavaScript => cfg!(feature = "lang-javascript"),
        SupportLang::Json => cfg!(feature = "lang-json"),
        SupportLang::Kotlin => cfg!(feature = "lang-kotlin"),
        SupportLang::Lua => cfg!(feature = "lang-lua"),
        SupportLang::Markdown => cfg!(feature = "lang-markdown"),
        SupportLang::Nix => cfg!(feature = "lang-nix"),
        SupportLang::Php => cfg!(feature = "lang-php"),
        SupportLang::Python => cfg!(feature = "lang-python"),
        SupportLang::Ruby => cfg!(feature = "lang-ruby"),
        SupportLang::Rust => cfg!(feature = "lang-rust"),
        SupportLang::Scala => cfg!(feature = "lang-scala"),
        SupportLang::Solidity => cfg!(feature = "lang-solidity"),
        SupportLang::Swift => cfg!(feature = "lang-swift"),
        SupportLang::TypeScript | SupportLang::Tsx => cfg!(feature = "lang-typescript"),
        SupportLang::Yaml => cfg!(feature = "lang-yaml"),
        SupportLang::Zig => cfg!(feature = "lang-zig"),
    }
}
