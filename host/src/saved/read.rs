//! Reads the records of a JSON Lines report, which a crash or a full disk may have cut off.

use std::fmt;
use std::io::{BufRead, Read};
use std::path::Path;

use memchr::memmem;
use serde::Deserialize;
use serde::de::IgnoredAny;

use crate::json::SCHEMA;
use crate::limits::{MAX_RECORD_BYTES, MAX_RELATED_PLACES};
use crate::{Error, Record, Result, escape};

/// How hipsan begins each record. Within a string, the quotes would be escaped.
const RECORD_START: &[u8] = b"{\"record\":";
const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

pub(super) enum Damage {
    Empty,
    /// These two have the first such line.
    CutOff(usize),
    /// A later version may have added this sort of record.
    Unknown(usize),
}

impl fmt::Display for Damage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Empty => write!(f, "is empty: no process used a GPU, or none got to report"),
            Self::Unknown(line) => {
                write!(f, "has an unknown sort of record in line {line}, left out")
            }
            Self::CutOff(line) => {
                write!(f, "is cut off in line {line}; its whole records are used")
            }
        }
    }
}

/// What records of every schema have.
#[derive(Deserialize)]
struct Envelope {
    record: String,
    schema: u32,
}

pub(super) fn records(
    mut input: impl BufRead,
    path: &Path,
    mut take: impl FnMut(Record),
) -> Result<Vec<Damage>> {
    let (mut bytes, mut is_empty) = (Vec::new(), true);
    let (mut cut_off, mut unknown) = (None, None);
    for number in 1.. {
        let refuse = |problem| Error::Line {
            path: path.to_owned(),
            number,
            problem,
        };
        bytes.clear();
        let read = (&mut input)
            .take(MAX_RECORD_BYTES)
            .read_until(b'\n', &mut bytes);
        match read.map(|length| length as u64) {
            Ok(0) => break,
            Ok(MAX_RECORD_BYTES) => {
                let limit = MAX_RECORD_BYTES >> 20;
                return Err(refuse(format!("a record must be shorter than {limit} MiB")));
            }
            Ok(_) => {}
            Err(cause) => {
                let path = path.to_owned();
                return Err(Error::Read { path, cause });
            }
        }
        let line = bytes.strip_prefix(BYTE_ORDER_MARK).unwrap_or(&bytes);
        for piece in pieces(line.trim_ascii()) {
            is_empty = false;
            match serde_json::from_slice(piece) {
                Ok(envelope) => match parse(piece, &envelope).map_err(refuse)? {
                    Some(record) => take(record),
                    None => _ = unknown.get_or_insert(Damage::Unknown(number)),
                },
                Err(_) if is_stump(piece) => {
                    cut_off.get_or_insert(Damage::CutOff(number));
                }
                Err(_) => {
                    return Err(refuse(
                        "not a record of `hipsan run --json`, which writes one JSON object a line"
                            .into(),
                    ));
                }
            }
        }
    }
    Ok([is_empty.then_some(Damage::Empty), cut_off, unknown]
        .into_iter()
        .flatten()
        .collect())
}

/// After a record that was cut off, another process's follows on the same line.
fn pieces(line: &[u8]) -> impl Iterator<Item = &[u8]> {
    let is_whole = serde_json::from_slice::<IgnoredAny>(line).is_ok();
    let starts = memmem::find_iter(line, RECORD_START).filter(move |_| !is_whole);
    let ends = starts.chain([line.len()]);
    let pieces = ends.scan(0, |start, end| {
        Some(&line[std::mem::replace(start, end)..end])
    });
    pieces.filter(|piece| !piece.is_empty())
}

/// Whether this is the start of a record. A machine's crash can leave zeros for the rest.
fn is_stump(piece: &[u8]) -> bool {
    let text = &piece[..memchr::memchr(0, piece).unwrap_or(piece.len())];
    // A lone minus sign is taken for a bad number, not for the start of one.
    let ends_early = text.ends_with(b"-")
        || serde_json::from_slice::<IgnoredAny>(text).is_err_and(|error| error.is_eof());
    let is_padded = text.len() < piece.len();
    (text.starts_with(RECORD_START) || RECORD_START.starts_with(text)) && (ends_early || is_padded)
}

/// `None` for an unknown sort of record.
fn parse(piece: &[u8], envelope: &Envelope) -> Result<Option<Record>, String> {
    if envelope.schema != SCHEMA {
        return Err(format!(
            "the record has schema {}, and this hipsan reads {SCHEMA}; use the version that wrote it",
            envelope.schema
        ));
    }
    if !["finding", "summary"].contains(&envelope.record.as_str()) {
        return Ok(None);
    }
    match serde_json::from_slice(piece) {
        Ok(Record::Finding { finding, .. }) if finding.related.len() > MAX_RELATED_PLACES => Err(
            format!("a finding may have at most {MAX_RELATED_PLACES} related places"),
        ),
        Ok(record) => Ok(Some(record)),
        Err(error) => Err(format!(
            "the record is damaged, or from a later hipsan: {}",
            escape::text(&error.to_string())
        )),
    }
}
