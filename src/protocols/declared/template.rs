//! A command with `{name}` placeholders. A value is always data: it is quoted for the place where it stands, or refused.

use std::collections::HashMap;

use super::cmd::Cmd;
use super::posix::Posix;
use super::powershell::PowerShell;
use super::writer::Writer;

/// windows-llm-bridge refuses these, and its templates may lean on that by passing a value to a second interpreter.
const NEVER_IN_A_SCRIPT: &str = ";&|<>$`";

#[derive(Clone, Debug)]
pub struct Template(Vec<Piece>);

#[derive(Clone, Debug)]
enum Piece {
    Text(String),
    Placeholder(String),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Dialect {
    Posix,
    Cmd,
    PowerShell { on_windows: bool },
}

pub struct Argument {
    pub text: String,
    /// Its declaration rules out that a leading dash makes it an unintended option.
    pub may_start_with_dash: bool,
    /// It is a number or a boolean.
    pub is_literal: bool,
}

#[derive(Debug, PartialEq)]
pub struct Refusal {
    pub name: String,
    pub why: String,
}

impl Template {
    pub fn parse(mut rest: &str) -> Result<Self, String> {
        let (mut pieces, mut text) = (Vec::new(), String::new());
        while let Some(at) = rest.find(['{', '}']) {
            text.push_str(&rest[..at]);
            rest = &rest[at..];
            if rest.starts_with("{{") || rest.starts_with("}}") {
                text.push_str(&rest[..1]);
                rest = &rest[2..];
                continue;
            }
            let is_name = |name: &str| {
                name.starts_with(|c: char| c.is_alphabetic() || c == '_')
                    && name.chars().all(|c| c.is_alphanumeric() || "_-".contains(c))
            };
            let Some((name, after)) =
                rest.strip_prefix('{').and_then(|inside| inside.split_once('}')).filter(|(name, _)| is_name(name))
            else {
                return Err(format!(
                    "`{}` is no placeholder; write {{name}}, or double a brace that is meant as one",
                    crate::protocols::text::headline(rest, 20)
                ));
            };
            pieces.extend([Piece::Text(std::mem::take(&mut text)), Piece::Placeholder(name.to_owned())]);
            rest = after;
        }
        pieces.push(Piece::Text(text + rest));
        Ok(Self(pieces))
    }

    pub fn names(&self) -> impl Iterator<Item = &String> {
        self.0.iter().filter_map(|piece| if let Piece::Placeholder(name) = piece { Some(name) } else { None })
    }

    pub fn script(&self, dialect: Dialect, arguments: &HashMap<String, Argument>) -> Result<String, Refusal> {
        let own_text = |piece: &Piece| if let Piece::Text(text) = piece { text.clone() } else { " ".to_owned() };
        let mut writer: Box<dyn Writer> = match dialect {
            Dialect::Posix => Box::<Posix>::default(),
            Dialect::Cmd => Box::new(Cmd::new(&self.0.iter().map(own_text).collect::<String>())),
            Dialect::PowerShell { on_windows } => Box::new(PowerShell::new(on_windows)),
        };
        for (place, piece) in self.0.iter().enumerate() {
            let name = match piece {
                Piece::Text(text) => {
                    writer.text(text);
                    continue;
                }
                Piece::Placeholder(name) => name,
            };
            let (argument, next) = (&arguments[name], self.0.get(place + 1).map(own_text).unwrap_or_default());
            let before = writer.written().trim_end_matches(['"', '\'']);
            let starts_word = before.is_empty() || before.ends_with(char::is_whitespace);
            let is_option =
                starts_word && before.split_whitespace().next_back() != Some("--") && argument.looks_like_an_option();
            let written = match argument
                .text
                .chars()
                .find(|c| NEVER_IN_A_SCRIPT.contains(*c) || (c.is_control() && *c != '\t'))
            {
                Some(c) => Err(format!("holds {c:?}, which no value in a `command_template` may")),
                None if is_option => Err(LOOKS_LIKE_AN_OPTION.to_owned()),
                None if argument.is_literal => writer.literal(&argument.text, &next),
                None => writer.value(&argument.text, &next),
            };
            written.map_err(|why| Refusal { name: name.clone(), why })?;
        }
        Ok(writer.finish())
    }

    /// One word for each template. No interpreter reads them, unless Windows runs the program through cmd.
    pub fn argv(
        words: &[Self],
        on_windows: bool,
        arguments: &HashMap<String, Argument>,
    ) -> Result<Vec<String>, Refusal> {
        let mut argv: Vec<String> = Vec::new();
        for template in words {
            let program =
                argv.first().map(|program| program.trim_end_matches(['.', ' ']).to_lowercase()).unwrap_or_default();
            let is_batch = on_windows && [".bat", "cmd", "cmd.exe"].iter().any(|end| program.ends_with(end));
            let mut word = String::new();
            for piece in &template.0 {
                let (name, argument) = match piece {
                    Piece::Text(text) => {
                        word.push_str(text);
                        continue;
                    }
                    Piece::Placeholder(name) => (name, &arguments[name]),
                };
                let refusal = |why: String| Refusal { name: name.clone(), why };
                if let Some(c) = argument
                    .text
                    .chars()
                    .find(|c| *c == '\0' || (is_batch && (c.is_control() || "\"%!^&|<>".contains(*c))))
                {
                    return Err(refusal(format!("holds {c:?}, which can't be passed to this program")));
                }
                if word.is_empty() && argument.looks_like_an_option() && argv.last().is_none_or(|last| last != "--") {
                    return Err(refusal(LOOKS_LIKE_AN_OPTION.to_owned()));
                }
                word.push_str(&argument.text);
            }
            argv.push(word);
        }
        Ok(argv)
    }
}

const LOOKS_LIKE_AN_OPTION: &str = "starts with a dash, so the program could take it for an option; its declaration can allow that with `enum` or `allow_dash`";

impl Argument {
    fn looks_like_an_option(&self) -> bool {
        self.text.starts_with('-') && !self.may_start_with_dash
    }
}

/// Words as the one string that a Windows program gets, and that its C runtime splits again.
pub fn windows_command_line(words: &[String]) -> String {
    let quote = |word: &String| {
        if !word.is_empty() && !word.contains(|c: char| c.is_whitespace() || "\"(),;=".contains(c)) {
            return word.clone();
        }
        // Backslashes are special only before a quote, the closing one included.
        let double_the_last = |part: &str| format!("{part}{}", &part[part.trim_end_matches('\\').len()..]);
        format!("\"{}\"", word.split('"').map(double_the_last).collect::<Vec<_>>().join("\\\""))
    };
    words.iter().map(quote).collect::<Vec<_>>().join(" ")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn check(dialect: Dialect, cases: &[(&str, &str, Option<&str>)]) {
        for &(template, value, expected) in cases {
            let arguments = HashMap::from([(
                "v".to_owned(),
                Argument {
                    text: value.to_owned(),
                    may_start_with_dash: false,
                    is_literal: ["false", "1.5"].contains(&value),
                },
            )]);
            let script = Template::parse(template).unwrap().script(dialect, &arguments).ok();
            assert_eq!(script.as_deref(), expected, "{template} with {value}");
        }
    }

    #[test]
    fn cmd_gets_windows_paths_whole_and_never_a_variable() {
        check(
            Dialect::Cmd,
            &[
                ("a {v}", r"C:\Program Files (x86)\a b", Some(r#"a "C:\Program Files (x86)\a b""#)),
                ("a {v} b", r"C:\a b\", Some(r#"a "C:\a b"\ b"#)),
                (r"a C:\{v}\c", "a b", Some(r#"a C:"\a b"\c"#)),
                (r#"a "{v}""#, r"C:\a^b!\", Some(r#"a "C:\a^b!\\""#)),
                ("a {v}{v}", "a b", Some(r#"a "a ba b""#)),
                ("a {v}>f", "2", Some(r#"a "2">f"#)),
                ("a ^\n  b\n\nrem it\nif x (\n  c {v}\n)\n", "", Some(r#"a b& if x ( c "" )"#)),
                ("a {v}", "%PATH%", None),
                ("a {v}", "a\"b", None),
                ("call a {v}", "a^b", None),
                ("cmd /v:on /c a {v}", "!PATH!", None),
                ("a ^{v}", "a b", None),
            ],
        );
    }

    #[test]
    fn a_value_is_never_an_option_a_command_or_the_end_of_a_comment() {
        check(
            Dialect::Posix,
            &[
                ("a '{v}'", "-f", None),
                ("a -- {v} --b={v}", "-f", Some("a -- -f --b=-f")),
                ("a {v}>f", "2", Some("a '2'>f")),
                ("# it's\na {v}", "b c", Some("# it's\na 'b c'")),
                ("a \"$(b {v})\" \"$c{v}\"", "d e", Some("a \"$(b 'd e')\" \"$c\"\"d e\"")),
                ("a <<END\n{v}\nEND", "END", None),
                ("a `b {v}`", "c d", None),
            ],
        );
        check(
            Dialect::PowerShell { on_windows: true },
            &[
                ("$a = {v}", "Stop-Computer", Some("$a = 'Stop-Computer'")),
                ("exit {v}", "3", Some("exit 3")),
                ("if ({v}) {{ a -b:{v} '{v}' }}", "false", Some("if ($false) { a -b:$false 'false' }")),
                ("{v} * 2", "1.5", Some("1.5 * 2")),
                ("a x,{v}", "b c", None),
                ("a {v}/x,y", "b c", None),
                (r"a {v}\b.txt; c", "it’s", Some(r"a 'it’’s\b.txt'; c")),
                ("<# {v} #>", "a #", None),
                ("a --% {v}", "%PATH%", None),
                ("a {v}", "a\"b", None),
            ],
        );
    }

    #[test]
    fn a_lone_brace_is_an_error() {
        assert!(
            ["{", "}", "{}", "{0}", "{a b}", "if ($a) { b }"].iter().all(|template| Template::parse(template).is_err())
        );
    }
}
