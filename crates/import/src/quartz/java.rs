//! The `JOB_DATA` column: a `JobDataMap` in Java's serialization, or with `useProperties`, the text
//! of a properties file.
//!
//! The stream is only walked, by the grammar of the Java Object Serialization Specification. Texts,
//! numbers and booleans are kept, and any other object is passed over.

use std::rc::Rc;

use quorate_model::limits;
use serde_json::Value;

use super::job::JobData;
use crate::entries;

const STREAM_HEADER: [u8; 4] = [0xac, 0xed, 0, 5];
const NULL: u8 = 0x70;
const REFERENCE: u8 = 0x71;
const CLASS_DESCRIPTION: u8 = 0x72;
const OBJECT: u8 = 0x73;
const STRING: u8 = 0x74;
const ARRAY: u8 = 0x75;
const CLASS: u8 = 0x76;
const BLOCK: u8 = 0x77;
const END_OF_BLOCKS: u8 = 0x78;
const LONG_BLOCK: u8 = 0x7a;
const LONG_STRING: u8 = 0x7c;
const ENUM: u8 = 0x7e;
const FIRST_HANDLE: usize = 0x7e_0000;
/// The flags of a class that writes more after its fields, by `writeObject` or `writeExternal`.
const WRITES_MORE: u8 = 0x01 | 0x08;
const BOXES: [&str; 7] = [
    "Boolean", "Byte", "Short", "Integer", "Long", "Float", "Double",
];

/// Returns `None` if the bytes are in neither form, or hold more than an action may.
pub(super) fn job_data(bytes: &[u8]) -> Option<JobData> {
    if bytes.is_empty() {
        return Some(JobData::new());
    }
    // `Properties.store` starts with a comment.
    if bytes.starts_with(b"#") {
        let text = str::from_utf8(bytes).ok()?.replace("\r\n", "\n");
        let entries = entries::properties(&text).ok()?.into_iter().flatten();
        return Some((entries.map(|entry| (entry.key, Some(entry.value.into())))).collect());
    }
    let mut stream = Stream {
        rest: bytes.strip_prefix(&STREAM_HEADER)?,
        handles: Vec::new(),
    };
    let items = match stream.item(0)? {
        Item::Map(items) => items,
        Item::Scalar(value) if value.is_null() => Rc::default(),
        _ => return None,
    };
    // Many entries may refer to one long text, so what they are copied into has a bound.
    let mut bytes_left = limits::ACTION_BYTES;
    let mut scalar = |item: &Item| match item {
        Item::Scalar(value) => {
            bytes_left = bytes_left.checked_sub(value.as_str().map_or(0, str::len))?;
            Some(Some(Value::clone(value)))
        }
        _ => Some(None),
    };
    let entry = |pair: &[Item]| {
        let key = scalar(&pair[0])??.as_str()?.to_owned();
        Some((key, scalar(&pair[1])?))
    };
    items.chunks_exact(2).map(entry).collect()
}

#[derive(Clone)]
enum Item {
    Scalar(Rc<Value>),
    Class(Rc<Class>),
    /// Keys and values, in turn.
    Map(Rc<Vec<Item>>),
    Other,
}

struct Class {
    name: String,
    flags: u8,
    /// The type code of each field, such as `I` for an `int` and `L` for an object.
    fields: Vec<u8>,
    parent: Option<Rc<Class>>,
    ancestors: usize,
}

struct Stream<'a> {
    rest: &'a [u8],
    /// What has been read so far, in the order by which references count.
    handles: Vec<Item>,
}

impl<'a> Stream<'a> {
    fn item(&mut self, depth: usize) -> Option<Item> {
        let depth = Some(depth + 1).filter(|depth| *depth <= limits::IMPORT_DEPTH)?;
        match self.unsigned(1)? as u8 {
            NULL => Some(scalar(Value::Null)),
            REFERENCE => {
                let handle = self.unsigned(4)?.checked_sub(FIRST_HANDLE)?;
                self.handles.get(handle).cloned()
            }
            STRING => self.with_handle(|stream| stream.text(2).map(scalar)),
            LONG_STRING => self.with_handle(|stream| stream.text(8).map(scalar)),
            CLASS_DESCRIPTION => self.with_handle(|stream| stream.class_description(depth)),
            tag @ (OBJECT | ARRAY | ENUM | CLASS) => {
                let Item::Class(class) = self.item(depth)? else {
                    return None;
                };
                self.with_handle(|stream| match tag {
                    OBJECT => stream.object(&class, depth),
                    ARRAY => stream.array(&class, depth),
                    ENUM => stream.item(depth).map(|_| Item::Other),
                    _ => Some(Item::Other),
                })
            }
            _ => None,
        }
    }

    /// An item has its handle before any of the items within it.
    fn with_handle(&mut self, read: impl FnOnce(&mut Self) -> Option<Item>) -> Option<Item> {
        let handle = self.handles.len();
        self.handles.push(Item::Other);
        self.handles[handle] = read(self)?;
        Some(self.handles[handle].clone())
    }

    fn class_description(&mut self, depth: usize) -> Option<Item> {
        let name = self.text(2)?;
        let _version = self.take(8)?;
        let (flags, mut fields) = (self.unsigned(1)? as u8, Vec::new());
        for _ in 0..self.unsigned(2)? {
            let (code, _name) = (self.unsigned(1)? as u8, self.text(2)?);
            if matches!(code, b'L' | b'[') {
                let _type_name = self.item(depth)?;
            }
            fields.push(code);
        }
        self.annotations(depth)?;
        let parent = match self.item(depth)? {
            Item::Class(parent) => Some(parent),
            _ => None,
        };
        let ancestors = parent.as_ref().map_or(0, |parent| parent.ancestors + 1);
        let class = Class {
            name,
            flags,
            fields,
            parent,
            ancestors,
        };
        (ancestors <= limits::IMPORT_DEPTH).then(|| Item::Class(Rc::new(class)))
    }

    /// Reads the part of an object that each of its classes wrote, from the topmost down.
    fn object(&mut self, class: &Class, depth: usize) -> Option<Item> {
        let lineage = std::iter::successors(Some(class), |class| class.parent.as_deref());
        let mut meaning = Item::Other;
        for class in Vec::from_iter(lineage).into_iter().rev() {
            let fields = class.fields.iter().map(|code| self.field(*code, depth));
            let mut fields: Vec<Item> = Option::from_iter(fields)?;
            let more = match class.flags & WRITES_MORE {
                0 => Vec::new(),
                _ => self.annotations(depth)?,
            };
            let boxed = class.name.strip_prefix("java.lang.");
            // A box has one field. `DirtyFlagMap`, a parent of `JobDataMap`, has its map last.
            if boxed.is_some_and(|name| BOXES.contains(&name))
                || class.name == "org.quartz.utils.DirtyFlagMap"
            {
                meaning = fields.pop()?;
            } else if class.name == "java.util.HashMap" {
                // Maps within maps are not kept, so no chain of them can be too deep to drop.
                let flat = more.into_iter().map(|item| match item {
                    Item::Map(_) => Item::Other,
                    item => item,
                });
                meaning = Item::Map(Rc::new(flat.collect()));
            }
        }
        Some(meaning)
    }

    fn array(&mut self, class: &Class, depth: usize) -> Option<Item> {
        let code = *class.name.as_bytes().get(1)?;
        for _ in 0..self.unsigned(4)? {
            self.field(code, depth)?;
        }
        Some(Item::Other)
    }

    fn field(&mut self, code: u8, depth: usize) -> Option<Item> {
        Some(match code {
            b'Z' => scalar(self.unsigned(1)? != 0),
            b'B' => scalar(i8::from_be_bytes(self.bytes()?)),
            b'S' | b'C' => scalar(i16::from_be_bytes(self.bytes()?)),
            b'I' => scalar(i32::from_be_bytes(self.bytes()?)),
            b'J' => scalar(i64::from_be_bytes(self.bytes()?)),
            b'F' => scalar(f32::from_be_bytes(self.bytes()?)),
            b'D' => scalar(f64::from_be_bytes(self.bytes()?)),
            _ => self.item(depth)?,
        })
    }

    /// The objects that a class wrote after its fields. The plain bytes among them are passed over.
    fn annotations(&mut self, depth: usize) -> Option<Vec<Item>> {
        let mut items = Vec::new();
        loop {
            let length_bytes = match *self.rest.first()? {
                END_OF_BLOCKS => return self.take(1).map(|_| items),
                BLOCK => 1,
                LONG_BLOCK => 4,
                _ => {
                    items.push(self.item(depth)?);
                    continue;
                }
            };
            self.take(1)?;
            let length = self.unsigned(length_bytes)?;
            self.take(length)?;
        }
    }

    /// Java's "modified UTF-8" spells each unit of UTF-16 by itself, in one to three bytes.
    fn text(&mut self, length_bytes: usize) -> Option<String> {
        let length = self.unsigned(length_bytes)?;
        let mut units = Vec::<u16>::new();
        for byte in self.take(length)?.iter().map(|byte| u16::from(*byte)) {
            match byte {
                0..0x80 => units.push(byte),
                0x80..0xc0 => units
                    .last_mut()
                    .map(|unit| *unit = *unit << 6 | byte & 0x3f)?,
                0xc0..0xe0 => units.push(byte & 0x1f),
                _ => units.push(byte & 0x0f),
            }
        }
        String::from_utf16(&units).ok()
    }

    fn unsigned(&mut self, length: usize) -> Option<usize> {
        let bytes = self.take(length)?.iter();
        Some(bytes.fold(0, |number, byte| number << 8 | usize::from(*byte)))
    }

    fn bytes<const LENGTH: usize>(&mut self) -> Option<[u8; LENGTH]> {
        self.take(LENGTH)?.try_into().ok()
    }

    fn take(&mut self, length: usize) -> Option<&'a [u8]> {
        let taken;
        (taken, self.rest) = self.rest.split_at_checked(length)?;
        Some(taken)
    }
}

fn scalar(value: impl Into<Value>) -> Item {
    Item::Scalar(Rc::new(value.into()))
}
