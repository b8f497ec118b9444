//! Reads text files, in the encodings that editors and spreadsheets write.

use std::fs::File;
use std::io::{ErrorKind, Read};
use std::path::Path;

use encoding_rs::{UTF_8, UTF_16BE, UTF_16LE, WINDOWS_1252};
use quick_xml::Reader;
use quick_xml::events::Event;

use crate::error::{Error, Result, input_error};

/// The largest text file that is read (MiB). It stops a wrong path, such as a device, from filling the memory.
const LARGEST_FILE_MIB: u64 = 512;

const BYTE_ORDER_MARK: char = '\u{feff}';

/// How a file stores its text, so that a changed copy can be stored the same way.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Encoding {
    form: &'static encoding_rs::Encoding,
    has_mark: bool,
}

impl Encoding {
    /// The bytes of `text` in this encoding. A letter that it lacks becomes a character reference, which XML reads.
    pub fn encode(self, text: &str) -> Vec<u8> {
        let text: String = self.has_mark.then_some(BYTE_ORDER_MARK).into_iter().chain(text.chars()).collect();
        // The crate reads UTF-16, but does not write it.
        match self.form {
            form if form == UTF_16LE => text.encode_utf16().flat_map(u16::to_le_bytes).collect(),
            form if form == UTF_16BE => text.encode_utf16().flat_map(u16::to_be_bytes).collect(),
            form => form.encode(&text).0.into_owned(),
        }
    }
}

/// The text of a file in UTF-8, UTF-16, Windows-1252 or what its XML declares, without its byte order mark.
pub(crate) fn read_text(path: impl AsRef<Path>) -> Result<String> {
    Ok(read_with_encoding(path.as_ref())?.0)
}

/// As [`read_text`], with every line ending in `\n` alone.
pub(super) fn read_lines(path: &Path) -> Result<String> {
    let text = read_text(path)?;
    Ok(if text.contains('\r') { text.replace("\r\n", "\n").replace('\r', "\n") } else { text })
}

/// As [`read_text`], with the encoding that was found.
pub(crate) fn read_with_encoding(path: &Path) -> Result<(String, Encoding)> {
    let bytes = read_bytes(path).map_err(|error| error.at(path.display()))?;
    decode(bytes).map_err(|line| {
        let is_workbook = path
            .extension()
            .is_some_and(|own| ["xlsx", "xls", "ods"].iter().any(|kind| own.eq_ignore_ascii_case(kind)));
        let remedy = if is_workbook { "save the sheet as CSV" } else { "check the path, or save it as UTF-8" };
        input_error!("{}:{line}: this is not UTF-8 or UTF-16 text; {remedy}", path.display())
    })
}

pub(super) fn read_bytes(path: &Path) -> Result<Vec<u8>> {
    const LIMIT: u64 = LARGEST_FILE_MIB << 20;
    let too_large = || input_error!("the file is larger than {LARGEST_FILE_MIB} MiB; check the path, or split it");
    let unreadable = |error: std::io::Error| -> Error {
        match error.kind() {
            ErrorKind::NotFound => input_error!("there is no such file; check the path"),
            _ => input_error!("the file cannot be read: {error}"),
        }
    };
    let metadata = path.metadata().map_err(unreadable)?;
    if metadata.is_dir() {
        return Err(input_error!("this is a folder; give a file"));
    }
    if metadata.len() > LIMIT {
        return Err(too_large());
    }
    // A pipe or device has no length in its metadata.
    let mut bytes = Vec::new();
    File::open(path).and_then(|file| file.take(LIMIT + 1).read_to_end(&mut bytes)).map_err(unreadable)?;
    if bytes.len() as u64 > LIMIT { Err(too_large()) } else { Ok(bytes) }
}

/// The text that some bytes hold.
pub(super) fn text_of(bytes: Vec<u8>) -> Result<String> {
    let not_text = |line| input_error!("line {line} is not UTF-8 or UTF-16 text; save the file as UTF-8");
    Ok(decode(bytes).map_err(not_text)?.0)
}

/// The text, or else the line at which the bytes stop being text.
fn decode(bytes: Vec<u8>) -> Result<(String, Encoding), usize> {
    // A byte order mark wins over this. Stored files without one are in any of these, and begin in ASCII.
    let unmarked = match bytes[..] {
        [1..=127, 0, ..] => UTF_16LE,
        [0, 1..=127, ..] => UTF_16BE,
        _ if str::from_utf8(&bytes).is_ok() => UTF_8,
        _ => declared(&bytes).unwrap_or(WINDOWS_1252),
    };
    let (text, form, is_malformed) = unmarked.decode(&bytes);
    match text.find(|letter| letter == '\0' || is_malformed && letter == char::REPLACEMENT_CHARACTER) {
        Some(at) => Err(1 + text[..at].matches('\n').count()),
        None => Ok((text.into_owned(), Encoding { form, has_mark: encoding_rs::Encoding::for_bom(&bytes).is_some() })),
    }
}

/// The older encoding that the first line of XML names.
fn declared(bytes: &[u8]) -> Option<&'static encoding_rs::Encoding> {
    let Event::Decl(declaration) = Reader::from_reader(bytes).read_event().ok()? else { return None };
    let form = encoding_rs::Encoding::for_label(declaration.encoding()?.ok()?.as_bytes())?;
    (form != UTF_8 && form.is_ascii_compatible()).then_some(form)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_encoding_is_recognised_and_written_back() {
        let text = "time,würfel.x\r\n0,🎲\r\n";
        for form in [UTF_8, UTF_16LE, UTF_16BE] {
            for has_mark in [false, true] {
                let encoding = Encoding { form, has_mark };
                assert_eq!(decode(encoding.encode(text)), Ok((text.to_owned(), encoding)));
            }
        }
        assert_eq!(decode(vec![0xff, 0xfe, b'a', 0]).unwrap().0, "a");
        let (text, encoding) = decode(b"w\xfcrfel \x80".to_vec()).unwrap();
        assert_eq!((&*text, &*encoding.encode(&text)), ("würfel €", &b"w\xfcrfel \x80"[..]));
    }

    #[test]
    fn what_is_not_text_is_refused_with_its_line() {
        assert_eq!(decode(b"a\nb\nw\xfc\0".to_vec()), Err(3));
        assert_eq!(decode(b"abc\n\0".to_vec()), Err(2));
        assert_eq!(decode(vec![0xff, 0xfe, b'a']), Err(1));
    }

    #[test]
    fn a_folder_and_a_missing_or_huge_file_are_named() {
        let folder = tempfile::tempdir().unwrap();
        let message = |path: &Path| read_text(path).unwrap_err().to_string();
        assert!(message(folder.path()).contains("is a folder"));
        let path = folder.path().join("scene.xml");
        assert!(message(&path).contains("scene.xml: there is no such file"));
        File::create(&path).unwrap().set_len((LARGEST_FILE_MIB << 20) + 1).unwrap();
        assert!(message(&path).contains("larger than 512 MiB"));
    }
}
