//! The backup file: one JSON value on each line, of which the last holds a checksum of the others.

use std::fs::File;
use std::io::{BufRead, BufReader, BufWriter, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, bail, ensure};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use bytes::Bytes;
use serde::{Deserialize, Serialize};
use tempfile::NamedTempFile;

use super::keys::KeyPart;
use crate::engine::store::FleetStamp;
use crate::model::Key;

/// It rises with any change to this file's own layout.
const VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Line {
    Start { version: u32, fleet: FleetStamp },
    Devices(Vec<(Key, Vec<Binary>)>),
    Key(KeyPart),
    End { checksum: u32 },
}

/// In the file it is Base64.
#[derive(Clone, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct Binary(pub Bytes);

impl From<Binary> for String {
    fn from(Binary(bytes): Binary) -> Self {
        BASE64_STANDARD.encode(bytes)
    }
}

impl TryFrom<String> for Binary {
    type Error = base64::DecodeError;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        BASE64_STANDARD.decode(text).map(|bytes| Self(bytes.into()))
    }
}

/// Writes to a temporary file that only its owner can read, so that a failure leaves an earlier backup as it was.
pub struct Writer {
    file: BufWriter<NamedTempFile>,
    path: PathBuf,
    checksum: crc32fast::Hasher,
}

impl Writer {
    pub fn create(path: &Path, fleet: FleetStamp) -> anyhow::Result<Self> {
        let path = std::path::absolute(path)?;
        ensure!(!path.exists() || path.is_file(), "{} is not a file", path.display());
        let file = NamedTempFile::new_in(path.parent().unwrap_or(&path));
        let file = BufWriter::new(file.with_context(|| format!("cannot write {}", path.display()))?);
        let mut writer = Self { file, path, checksum: Default::default() };
        writer.write(&Line::Start { version: VERSION, fleet }).map(|()| writer)
    }

    pub fn write(&mut self, line: &Line) -> anyhow::Result<()> {
        let text = serde_json::to_string(line)?;
        self.checksum.update(text.as_bytes());
        Ok(writeln!(self.file, "{text}")?)
    }

    pub fn finish(mut self) -> anyhow::Result<()> {
        self.write(&Line::End { checksum: self.checksum.clone().finalize() })?;
        let file = self.file.into_inner()?;
        file.as_file().sync_all()?;
        Ok(file.persist(&self.path).map(drop)?)
    }
}

/// Reads the whole file, so that nothing is restored from one that is damaged or cut short.
pub fn check(path: &Path) -> anyhow::Result<FleetStamp> {
    let (mut lines, mut sum) = (text_lines(path)?, crc32fast::Hasher::new());
    let first = lines.next().and_then(Result::ok).unwrap_or_default();
    let Ok(Line::Start { version, fleet }) = serde_json::from_str(&first) else {
        bail!("{} was not made by presenced backup", path.display())
    };
    ensure!(version <= VERSION, "{} is from a newer release; restore it with that", path.display());
    let mut last = first;
    for line in lines.map_while(Result::ok) {
        sum.update(std::mem::replace(&mut last, line).as_bytes());
    }
    let is_whole = matches!(serde_json::from_str(&last), Ok(Line::End { checksum }) if checksum == sum.finalize());
    ensure!(is_whole, "{} is damaged or was cut short", path.display());
    Ok(fleet)
}

pub fn lines(path: &Path) -> anyhow::Result<impl Iterator<Item = anyhow::Result<Line>>> {
    Ok(text_lines(path)?.map(|line| Ok(serde_json::from_str(&line?)?)))
}

fn text_lines(path: &Path) -> anyhow::Result<std::io::Lines<BufReader<File>>> {
    Ok(BufReader::new(File::open(path).with_context(|| format!("cannot read {}", path.display()))?).lines())
}
