//! The line syntax that all files in `isa/` share: words, `key=value` and `name(items)`.

use anyhow::{Context, Result, anyhow, bail};
use nom::branch::alt;
use nom::bytes::complete::{is_not, take_till};
use nom::character::complete::{char, space0, u8 as byte};
use nom::combinator::{all_consuming, opt, rest};
use nom::multi::{many0, separated_list1};
use nom::sequence::{delimited, preceded, separated_pair, terminated};
use nom::{IResult, Parser};

#[derive(Clone, Debug, Default)]
pub struct Line {
    pub words: Vec<String>,
    pub settings: Vec<(String, String)>,
    pub groups: Vec<(String, Line)>,
}

enum Item<'a> {
    Word(&'a str),
    Setting(&'a str, &'a str),
    Group(&'a str, Line),
}

fn word(input: &str) -> IResult<&str, &str> {
    is_not(" \t()=#")(input)
}

fn items(input: &str) -> IResult<&str, Line> {
    let value = take_till(|c| " \t)".contains(c));
    let item = alt((
        separated_pair(word, char('='), value).map(|(key, value)| Item::Setting(key, value)),
        (word, delimited(char('('), items, char(')'))).map(|(name, line)| Item::Group(name, line)),
        word.map(Item::Word),
    ));
    let (input, found) = preceded(space0, many0(terminated(item, space0))).parse(input)?;
    let mut line = Line::default();
    for item in found {
        match item {
            Item::Word(word) => line.words.push(word.into()),
            Item::Setting(key, value) => line.settings.push((key.into(), value.into())),
            Item::Group(name, inner) => line.groups.push((name.into(), inner)),
        }
    }
    Ok((input, line))
}

/// Hands every line with content to `each`, adding the line's number to its errors.
pub fn for_each_line(text: &str, mut each: impl FnMut(Line) -> Result<()>) -> Result<()> {
    for (index, source) in text.trim_start_matches('\u{feff}').lines().enumerate() {
        let parsed = all_consuming(terminated(items, opt((char('#'), rest)))).parse(source);
        match parsed {
            Ok((_, line)) if line.words.len() + line.settings.len() + line.groups.len() == 0 => {
                Ok(())
            }
            Ok((_, line)) => each(line),
            Err(error) => Err(anyhow!("{error}")),
        }
        .with_context(|| format!("line {}", index + 1))?;
    }
    Ok(())
}

impl Line {
    pub fn word(&self, index: usize) -> Result<&str> {
        Ok(self.words.get(index).with_context(|| format!("word {} is missing", index + 1))?)
    }

    pub fn get(&self, key: &str) -> Option<&str> {
        self.settings.iter().find(|(name, _)| name == key).map(|(_, value)| value.as_str())
    }

    pub fn list(&self, key: &str) -> Vec<String> {
        self.get(key).map_or(Vec::new(), |value| value.split(',').map(Into::into).collect())
    }

    pub fn number<T: TryFrom<u128>>(&self, key: &str) -> Result<Option<T>> {
        self.get(key).map(number).transpose()
    }

    pub fn numbers<T: TryFrom<u128>>(&self, key: &str) -> Result<Vec<T>> {
        self.list(key).iter().map(|text| number(text)).collect()
    }

    /// Keeps a misspelt key from being ignored.
    pub fn allow_only(&self, keys: &[&str]) -> Result<()> {
        match self.settings.iter().find(|(key, _)| !keys.contains(&key.as_str())) {
            Some((key, _)) => bail!("unknown setting `{key}`; known here: {}", keys.join(", ")),
            None => Ok(()),
        }
    }
}

pub fn number<T: TryFrom<u128>>(text: &str) -> Result<T> {
    let value =
        text.strip_prefix("0x").map_or_else(|| text.parse(), |h| u128::from_str_radix(h, 16));
    value
        .ok()
        .and_then(|value| value.try_into().ok())
        .with_context(|| format!("bad number `{text}`"))
}

/// Bit positions, least significant first.
#[derive(Clone, Debug, Default)]
pub struct Bits(pub Vec<u8>);

impl Bits {
    /// Reads `high:low`, or single bits with commas between.
    pub fn parse(text: &str) -> Result<Self> {
        let range = separated_pair(byte, char(':'), byte).map(|(high, low)| (low..=high).collect());
        let parsed: IResult<_, Vec<u8>> =
            all_consuming(alt((range, separated_list1(char(','), byte)))).parse(text);
        match parsed {
            Ok((_, bits)) if !bits.is_empty() && bits.iter().all(|&bit| bit < 128) => {
                Ok(Self(bits))
            }
            _ => bail!("bad bits `{text}`"),
        }
    }

    pub fn mask(&self) -> u128 {
        self.0.iter().fold(0, |mask, bit| mask | 1 << bit)
    }

    pub fn get(&self, encoding: u128) -> u32 {
        self.0.iter().rev().fold(0, |value, bit| value << 1 | (encoding >> bit & 1) as u32)
    }

    pub fn set(&self, encoding: u128, value: u32) -> u128 {
        let spread = self.0.iter().enumerate().map(|(i, bit)| u128::from(value >> i & 1) << bit);
        spread.fold(encoding & !self.mask(), |all, bit| all | bit)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_words_settings_and_groups() {
        let mut lines = Vec::new();
        let text = "\u{feff}# note\r\n\r\n\ta k=1,2 g(b absent=) # note\r\n";
        for_each_line(text, |line| {
            lines.push(line);
            Ok(())
        })
        .unwrap();
        assert_eq!(lines.len(), 1);
        assert_eq!(lines[0].words, ["a"]);
        assert_eq!(lines[0].numbers::<u8>("k").unwrap(), [1, 2]);
        assert_eq!(lines[0].groups[0].1.get("absent"), Some(""));
    }

    #[test]
    fn an_error_names_its_line() {
        assert_eq!(for_each_line("a\nb(c", |_| Ok(())).unwrap_err().to_string(), "line 2");
    }
}
