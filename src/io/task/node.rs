//! The values of a TOML file, each with its line.

use toml::Spanned;
use toml::de::{DeTable, DeValue};

use crate::error::{Error, Result, input_error, suggest};

/// A file and its text.
#[derive(Clone, Copy)]
pub(super) struct Source<'a> {
    pub file: &'a str,
    pub text: &'a str,
}

impl<'a> Source<'a> {
    fn place(self, offset: usize) -> String {
        format!("{}:{}", self.file, 1 + self.text.bytes().take(offset).filter(|&byte| byte == b'\n').count())
    }

    pub fn parse(self) -> Result<Spanned<DeValue<'a>>> {
        let table = DeTable::parse(self.text).map_err(|error| {
            let offset = error.span().map_or(0, |span| span.start);
            let start = self.text.get(..offset).and_then(|before| before.rfind('\n')).map_or(0, |at| at + 1);
            let hint = match self.text[start..].lines().next().unwrap_or("") {
                line if line.contains(['“', '”', '‘', '’']) => "; use straight quotes",
                line if line.contains(['\u{a0}', '\u{202f}']) => "; replace the no-break space with a plain one",
                line if line.contains(['−', '–']) => "; write a minus sign as `-`",
                line if line.starts_with("```") => "; remove the code fence",
                _ => "",
            };
            input_error!("{}: this is not valid TOML: {}{hint}", self.place(offset), error.message())
        })?;
        Ok(Spanned::new(0..0, DeValue::Table(table.into_inner())))
    }
}

/// A value, with the key that it stands under.
#[derive(Clone)]
pub(super) struct Node<'a> {
    source: Source<'a>,
    pub key: String,
    offset: usize,
    pub value: &'a DeValue<'a>,
}

impl<'a> Node<'a> {
    pub fn new(source: Source<'a>, key: &str, value: &'a Spanned<DeValue<'a>>) -> Self {
        Self { source, key: key.to_owned(), offset: value.span().start, value: value.get_ref() }
    }

    /// Puts this value's file and line in front of an error.
    pub fn blame<T>(&self, result: Result<T>) -> Result<T> {
        result.map_err(|error| error.at(self.source.place(self.offset)))
    }

    pub fn refuse<T>(&self, error: Error) -> Result<T> {
        self.blame(Err(error))
    }

    /// The error for a value that is not what was `wanted`.
    pub fn expected<T>(&self, wanted: &str) -> Result<T> {
        let found = match self.value {
            DeValue::String(text) => format!("\"{}\"", String::from_iter(text.chars().take(60))),
            DeValue::Integer(number) => number.as_str().to_owned(),
            DeValue::Float(number) => number.as_str().to_owned(),
            DeValue::Array(_) => "a list".to_owned(),
            other => format!("a {}", other.type_str()),
        };
        self.refuse(input_error!("`{}` is {found}; give {wanted}", self.key))
    }

    /// It may be infinite.
    pub fn number(&self) -> Result<f64> {
        let number = match self.value {
            DeValue::String(text) if text.parse::<f64>().is_ok() => return self.expected("a number, without quotes"),
            DeValue::Integer(own) => i128::from_str_radix(own.as_str(), own.radix()).ok().map(|whole| whole as f64),
            DeValue::Float(own) => own.as_str().parse().ok(),
            _ => None,
        };
        number.filter(|number| !number.is_nan()).map_or_else(|| self.expected("a number"), Ok)
    }

    pub fn count<N: TryFrom<u64>>(&self) -> Result<N> {
        let whole = self.value.as_integer().and_then(|own| u64::from_str_radix(own.as_str(), own.radix()).ok());
        whole
            .and_then(|whole| N::try_from(whole).ok())
            .map_or_else(|| self.expected("a whole number, zero or more"), Ok)
    }

    pub fn text(&self) -> Result<&'a str> {
        self.value.as_str().map_or_else(|| self.expected("text in quotes"), Ok)
    }

    pub fn flag(&self) -> Result<bool> {
        self.value.as_bool().map_or_else(|| self.expected("true or false"), Ok)
    }

    /// The items of a list; anything else is a list of one.
    pub fn items(&self) -> Vec<Self> {
        match self.value {
            DeValue::Array(items) => items.iter().map(|item| Self::new(self.source, &self.key, item)).collect(),
            _ => vec![self.clone()],
        }
    }

    /// The entries of a table, in the order of the file.
    pub fn entries(&self) -> Result<Vec<Self>> {
        let DeValue::Table(table) = self.value else { return self.expected("a table of keys and values") };
        let node = |(key, value): (&Spanned<toml::de::DeString>, _)| Self {
            offset: key.span().start,
            ..Self::new(self.source, key.get_ref(), value)
        };
        let mut entries = Vec::from_iter(table.iter().map(node));
        entries.sort_by_key(|entry| entry.offset);
        Ok(entries)
    }

    /// The entries of a table whose keys are quantities. TOML splits a name without quotes at its dots, so a table
    /// for which `is_value` fails is joined to its key again.
    pub fn named_entries(&self, is_value: &dyn Fn(&Self) -> bool) -> Result<Vec<Self>> {
        let mut all = Vec::new();
        for entry in self.entries()? {
            if entry.value.is_table() && !is_value(&entry) {
                let inner = entry.named_entries(is_value)?.into_iter();
                all.extend(inner.map(|inner| Self { key: format!("{}.{}", entry.key, inner.key), ..inner }));
            } else {
                all.push(entry);
            }
        }
        Ok(all)
    }

    /// The values of a table under each of `keys`. It may have no other.
    pub fn fields<const N: usize>(&self, keys: [&str; N]) -> Result<[Option<Self>; N]> {
        let mut found = std::array::from_fn(|_| None);
        for entry in self.entries()? {
            let Some(index) = keys.iter().position(|key| *key == entry.key) else {
                return entry.refuse(input_error!(
                    "{} has no key `{}`; {}",
                    self.title(),
                    entry.key,
                    suggest(&entry.key, keys)
                ));
            };
            found[index] = Some(entry);
        }
        Ok(found)
    }

    fn title(&self) -> String {
        if self.key.is_empty() { "a task".to_owned() } else { format!("`{}`", self.key) }
    }

    /// A field that must be there.
    pub fn require(&self, field: Option<Self>, example: &str) -> Result<Self> {
        field.map_or_else(|| self.refuse(input_error!("{} needs a line such as `{example}`", self.title())), Ok)
    }
}
