//! The text of a settings file, whose comments may have been saved in any 8-bit encoding.

use std::io::Read;

use anyhow::{Result, bail, ensure};
use toml_parser::Source;
use toml_parser::lexer::TokenKind;

use crate::text;

/// All of a TOML `file`, unless it is over the limit or is not UTF-8 outside its comments.
pub fn read(file: impl Read, limit_mib: u64) -> Result<String> {
    let (limit, mut bytes) = (limit_mib << 20, Vec::new());
    text::decode(file).take(limit + 1).read_to_end(&mut bytes)?;
    let fits = bytes.len() as u64 <= limit;
    ensure!(fits, "longer than the limit of {limit_mib} MiB");
    let toml = String::from_utf8_lossy(&bytes).into_owned();
    text::check(toml.as_bytes())?;
    let tokens = Source::new(&toml).lex();
    for token in tokens.filter(|it| it.kind() != TokenKind::Comment) {
        let (start, end) = (token.span().start(), token.span().end());
        if let Some(at) = toml[start..end].find(char::REPLACEMENT_CHARACTER) {
            let line = 1 + toml[..start + at].matches('\n').count();
            bail!("line {line} is not UTF-8 outside its comment; save the file as UTF-8");
        }
    }
    Ok(toml)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_comments_may_be_in_another_encoding() {
        let toml = read(&b"# S\xfcd\nname = 'a' # 5 \xb5s\n"[..], 1).unwrap();
        let table: toml::Table = toml.parse().unwrap();
        assert_eq!(table["name"].as_str(), Some("a"));
        for file in [
            &b"# S\xfcd\nname = 'S\xfcd'\n"[..],
            b"\nname = \"# S\xfcd\"\n",
            b"name = '''\n# S\xfcd'''\n",
            b"\n[S\xfcd]\n",
        ] {
            let error = read(file, 1).unwrap_err().to_string();
            assert!(error.contains("line 2 is not UTF-8"), "{error}");
        }
    }
}
