//! Looks up addresses in the DWARF and the symbol table of one linked ELF file.

use std::ops::Range;
use std::sync::Arc;

use gimli::LittleEndian;
use object::{Object, ObjectSection, ObjectSegment, ObjectSymbol, SymbolKind};

use super::Reader;
use crate::limits::{MAX_INLINED_FRAMES, MAX_SYMBOL_NAME_BYTES};
use crate::origin::tidy_path;
use crate::{Error, Frame, Result, demangle, source};

type Dwarf = addr2line::Context<Reader>;

/// How many bytes of code to search for a line, around an instruction that has none.
const NEIGHBOURHOOD: u64 = 256;

/// Owns copies of what it needs, so it may outlive the file's bytes.
pub struct Symbolizer {
    sections: Arc<gimli::Dwarf<Reader>>,
    dwarf: Option<Dwarf>,
    /// Sorted by address.
    functions: Vec<Function>,
    segments: Vec<Segment>,
}

struct Function {
    addresses: Range<u64>,
    symbol: String,
}

struct Segment {
    file_offsets: Range<u64>,
    address: u64,
}

impl Symbolizer {
    /// Takes an amdgcn code object or a host executable or library. Missing or damaged debug
    /// information is no error: frames then come from the symbol table.
    pub fn new(elf: impl AsRef<[u8]>) -> Result<Self> {
        let file = object::File::parse(elf.as_ref())?;
        let sections = gimli::Dwarf::load(|id| -> Result<_> {
            let bytes = file
                .section_by_name(id.name())
                .and_then(|section| section.uncompressed_data().ok());
            Ok(Reader::new(
                Arc::from(bytes.unwrap_or_default()),
                LittleEndian,
            ))
        })?;
        let segments = file.segments().map(|segment| {
            let (start, size) = segment.file_range();
            Segment {
                file_offsets: start..start.saturating_add(size),
                address: segment.address(),
            }
        });
        let sections = Arc::new(sections);
        Ok(Self {
            dwarf: Dwarf::from_arc_dwarf(Arc::clone(&sections)).ok(),
            sections,
            functions: functions(&file)?,
            segments: segments.collect(),
        })
    }

    /// The frames at an ELF virtual address, innermost first, inlined ones included. There is
    /// always one: without a source line it carries the address as its `offset`.
    pub fn frames(&self, address: u64) -> Vec<Frame> {
        let mut frames = self.dwarf_frames(address);
        let mut outermost = frames.pop().unwrap_or_default();
        // Line tables alone give names without parameters; the symbol has them.
        let lacks_parameters = outermost
            .function
            .as_ref()
            .is_none_or(|name| !name.contains('('));
        if let Some(symbol) = self.symbol_at(address)
            && (outermost.function.is_none() || lacks_parameters && symbol.starts_with("_Z"))
        {
            outermost.function = Some(demangle(symbol));
        }
        if outermost.line.is_none() {
            outermost.offset = Some(address);
        }
        // Triton gives every function that it inlines the kernel's name.
        for frame in &mut frames {
            if let (Some(file), Some(line)) = (&frame.file, frame.line)
                && file.ends_with(".py")
            {
                frame.function = source::python_function(file, line);
            }
        }
        frames.push(outermost);
        frames
    }

    /// The frames of amdgcn code, or where the back end has merged instructions of several lines
    /// into one, those of the nearest instruction after or before it that has a line.
    pub fn frames_near(&self, address: u64, looks_ahead: bool) -> Vec<Frame> {
        let step = if looks_ahead { 4 } else { -4 };
        let nearby = (0..NEIGHBOURHOOD as i64 / 4)
            .filter_map(|count| address.checked_add_signed(count * step));
        let function = self.symbol_at(address);
        let mut frames = nearby
            .take_while(|&near| self.symbol_at(near) == function)
            .map(|near| self.frames(near));
        frames
            .find(|frames| frames[0].line.is_some())
            .unwrap_or_else(|| self.frames(address))
    }

    /// The variable that lies `offset` bytes into the frame of the function that `address` is in.
    pub fn local_variable(&self, address: u64, offset: u64) -> Option<crate::Object> {
        super::locals::variable_at(&self.sections, address, offset)
    }

    pub(super) fn address_of_file_offset(&self, offset: u64) -> Option<u64> {
        let segment = self
            .segments
            .iter()
            .find(|segment| segment.file_offsets.contains(&offset))?;
        segment
            .address
            .checked_add(offset - segment.file_offsets.start)
    }

    fn dwarf_frames(&self, address: u64) -> Vec<Frame> {
        // addr2line searches the range `address..address + 1`.
        let dwarf = self.dwarf.as_ref().filter(|_| address < u64::MAX);
        let Some(Ok(mut found)) = dwarf.map(|dwarf| dwarf.find_frames(address).skip_all_loads())
        else {
            return Vec::new();
        };
        let mut frames = Vec::new();
        while frames.len() < MAX_INLINED_FRAMES
            && let Ok(Some(frame)) = found.next()
        {
            let location = frame.location.as_ref();
            let name = frame
                .function
                .as_ref()
                .and_then(|function| function.raw_name().ok());
            frames.push(Frame {
                function: name.map(|name| demangle(&name)),
                file: location.and_then(|location| location.file).map(tidy_path),
                line: location
                    .and_then(|location| location.line)
                    .filter(|&line| line > 0),
                column: location
                    .and_then(|location| location.column)
                    .filter(|&column| column > 0),
                ..Frame::default()
            });
        }
        frames
    }

    fn symbol_at(&self, address: u64) -> Option<&str> {
        let after = self
            .functions
            .partition_point(|function| function.addresses.start <= address);
        let function = self.functions.get(after.checked_sub(1)?)?;
        function
            .addresses
            .contains(&address)
            .then_some(&function.symbol)
    }
}

/// Sorted by address.
fn functions(file: &object::File<'_>) -> Result<Vec<Function>> {
    let symbols = || {
        let all = file.symbols().chain(file.dynamic_symbols());
        all.filter(|symbol| symbol.kind() == SymbolKind::Text && symbol.size() > 0)
    };
    symbols()
        .filter_map(|symbol| symbol.name_bytes().ok())
        .try_fold(MAX_SYMBOL_NAME_BYTES, |room, name| {
            room.checked_sub(name.len())
        })
        .ok_or(Error::LongSymbolNames)?;
    let mut functions: Vec<_> = symbols()
        .filter_map(|symbol| {
            Some(Function {
                addresses: symbol.address()..symbol.address().checked_add(symbol.size())?,
                symbol: symbol.name().ok()?.to_owned(),
            })
        })
        .collect();
    functions.sort_by_key(|function| function.addresses.start);
    Ok(functions)
}
