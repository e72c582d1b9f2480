//! The header of a GGUF file: its settings, and where its tensors lie. No count in it is trusted.

use std::collections::BTreeMap;
use std::io::{BufReader, Read};

use serde_json::Value;

use crate::pack::Storage;

/// The largest vocabularies take a quarter of each.
const MAX_HEADER_BYTES: u64 = 64 << 20;
const MAX_VALUES: u64 = 1 << 21;
const MAX_TENSORS: u64 = 1 << 16;
const MAX_DIMENSIONS: u32 = 4;
const DEFAULT_ALIGNMENT: u64 = 32;

type Result<T> = std::result::Result<T, String>;

pub struct Placed {
    pub storage: Storage,
    /// Never empty. The one that varies fastest comes first.
    pub dimensions: Vec<usize>,
    /// From the start of the file.
    pub offset: u64,
}

pub struct Header {
    pub settings: BTreeMap<String, Value>,
    pub tensors: BTreeMap<String, Placed>,
}

struct Reader<R> {
    bytes: BufReader<R>,
    position: u64,
    length: u64,
    values_left: u64,
}

fn storage(number: u32) -> Result<Storage> {
    let name = match number {
        0 => return Ok(Storage::F32),
        1 => return Ok(Storage::F16),
        2 => return Ok(Storage::Q4_0),
        3 => return Ok(Storage::Q4_1),
        6 => return Ok(Storage::Q5_0),
        7 => return Ok(Storage::Q5_1),
        8 => return Ok(Storage::Q8_0),
        12 => return Ok(Storage::Q4_K),
        13 => return Ok(Storage::Q5_K),
        14 => return Ok(Storage::Q6_K),
        30 => return Ok(Storage::BF16),
        10 => "Q2_K",
        11 => "Q3_K",
        16..=23 | 29 => "an IQ type",
        _ => "an unknown type",
    };
    Err(format!("{name} (type {number}); use an F16, Q8_0, Q4_K_M or Q4_0 file"))
}

impl<R: Read> Reader<R> {
    /// Fails unless `count` more bytes can be part of the header.
    fn expect(&self, count: u64) -> Result<()> {
        match self.position.saturating_add(count) {
            end if end > self.length => Err(format!(
                "it is cut short or damaged: its header reaches past its {} bytes; download it again",
                self.length
            )),
            end if end > MAX_HEADER_BYTES => Err(format!("its header is larger than {} MiB", MAX_HEADER_BYTES >> 20)),
            _ => Ok(()),
        }
    }

    fn fill(&mut self, bytes: &mut [u8]) -> Result<()> {
        self.expect(bytes.len() as u64)?;
        self.position += bytes.len() as u64;
        self.bytes.read_exact(bytes).map_err(|cause| cause.to_string())
    }

    fn number<T: bytemuck::Pod>(&mut self) -> Result<T> {
        let mut number = T::zeroed();
        self.fill(bytemuck::bytes_of_mut(&mut number)).map(|()| number)
    }

    fn text(&mut self) -> Result<String> {
        let length = self.number()?;
        self.expect(length)?;
        let mut bytes = vec![0; length as usize];
        self.fill(&mut bytes)?;
        String::from_utf8(bytes).map_err(|_| "it is damaged: a text in its header is not UTF-8".into())
    }

    fn count(&mut self) -> Result<u64> {
        let count = self.number()?;
        let left = self.values_left.checked_sub(count);
        self.values_left =
            left.ok_or_else(|| format!("it is damaged: its header counts {count} values in one place"))?;
        Ok(count)
    }

    fn single(&mut self, kind: u32) -> Result<Value> {
        Ok(match kind {
            0 => self.number::<u8>()?.into(),
            1 => self.number::<i8>()?.into(),
            2 => self.number::<u16>()?.into(),
            3 => self.number::<i16>()?.into(),
            4 => self.number::<u32>()?.into(),
            5 => self.number::<i32>()?.into(),
            6 => self.number::<f32>()?.into(),
            7 => (self.number::<u8>()? != 0).into(),
            8 => self.text()?.into(),
            10 => self.number::<u64>()?.into(),
            11 => self.number::<i64>()?.into(),
            12 => self.number::<f64>()?.into(),
            _ => return Err(format!("it is damaged: its header has a value of type {kind}")),
        })
    }

    fn setting(&mut self) -> Result<(String, Value)> {
        const LIST: u32 = 9;
        let (key, kind) = (self.text()?, self.number()?);
        if kind != LIST {
            return Ok((key, self.single(kind)?));
        }
        let kind = self.number()?;
        Ok((key, (0..self.count()?).map(|_| self.single(kind)).collect::<Result<_>>()?))
    }

    fn tensor(&mut self) -> Result<(String, Placed)> {
        let (name, count) = (self.text()?, self.number()?);
        if !(1..=MAX_DIMENSIONS).contains(&count) {
            return Err(format!("it is damaged: {name:.80} has {count} dimensions"));
        }
        let dimensions = (0..count).map(|_| Ok(self.number::<u64>()? as usize)).collect::<Result<_>>()?;
        let storage = storage(self.number()?).map_err(|kind| format!("{name:.80} is stored as {kind}"))?;
        Ok((name, Placed { storage, dimensions, offset: self.number()? }))
    }
}

impl Placed {
    /// None if the tensor is empty, absurdly large, or has rows that are not whole blocks.
    fn bytes(&self) -> Option<u64> {
        let row = self.storage.bytes(self.dimensions[0])?;
        let bytes = self.dimensions[1..].iter().try_fold(row, |bytes, &count| bytes.checked_mul(count))?;
        (bytes > 0).then_some(bytes as u64)
    }
}

impl Header {
    /// Reads the start of a file of `length` bytes.
    pub fn read(file: impl Read, length: u64) -> Result<Self> {
        let mut reader = Reader { bytes: BufReader::new(file), position: 0, length, values_left: MAX_VALUES };
        if reader.number() != Ok(*b"GGUF") {
            return Err("it is not a GGUF file".into());
        }
        let (version, tensors): (u32, u64) = (reader.number()?, reader.number()?);
        if !matches!(version, 2 | 3) {
            return Err(format!("it is in GGUF version {version}, and only 2 and 3 are supported"));
        }
        if tensors > MAX_TENSORS {
            return Err(format!("it is damaged: its header counts {tensors} tensors"));
        }
        let settings: BTreeMap<_, _> = (0..reader.count()?).map(|_| reader.setting()).collect::<Result<_>>()?;
        let mut tensors: BTreeMap<_, _> = (0..tensors).map(|_| reader.tensor()).collect::<Result<_>>()?;

        let alignment = settings.get("general.alignment").map_or(Some(DEFAULT_ALIGNMENT), Value::as_u64);
        let start = alignment.and_then(|alignment| reader.position.checked_next_multiple_of(alignment));
        let start = start.ok_or("it is damaged: its alignment is impossible")?;
        let mut places = Vec::new();
        for (name, tensor) in &mut tensors {
            let bytes = tensor
                .bytes()
                .ok_or_else(|| format!("it is damaged: {name:.80} has the shape {:?}", tensor.dimensions))?;
            tensor.offset = tensor.offset.saturating_add(start);
            places.push((tensor.offset, tensor.offset.saturating_add(bytes)));
        }
        places.sort_unstable();
        // Tensors that share bytes could make a small file stand for any amount of memory.
        match places.iter().map(|&(_, end)| end).max() {
            Some(end) if end > length => Err(format!(
                "it is cut short or damaged: it has {length} bytes, and its tensors reach to {end}; download it again"
            )),
            _ if !places.is_sorted_by(|earlier, later| earlier.1 <= later.0) => {
                Err("it is damaged: its tensors overlap".into())
            }
            _ => Ok(Self { settings, tensors }),
        }
    }
}
