//! Builds a module's `ModuleInfo`: gives numbers to sites and objects, and finds their lines.

use std::collections::HashMap;
use std::hash::Hash;

use hipsan_abi::access::{AccessEntry, Row};
use hipsan_abi::answers::Questions;
use hipsan_abi::info::{
    Action, Global, Kernel, ModuleInfo, Object, ObjectId, Position, PositionId, Site, SiteId,
    Space, StringId,
};

use crate::analysis::location::best_location;
use crate::ir::{DebugLocation, DebugVariable, SourceLine, Value};

#[derive(Default)]
pub(crate) struct Info {
    info: ModuleInfo,
    /// The module's table of accesses.
    accesses: Vec<Row>,
    access_numbers: HashMap<Vec<Row>, u32>,
    /// By the symbol of their kernel.
    questions: HashMap<String, Questions>,
    strings: HashMap<String, u32>,
    positions: HashMap<Position, u32>,
    sites: HashMap<Site, u32>,
    objects: HashMap<Object, u32>,
    locations: HashMap<DebugLocation, PositionId>,
}

fn intern<T: Clone + Eq + Hash>(items: &mut Vec<T>, index: &mut HashMap<T, u32>, item: T) -> u32 {
    *index.entry(item).or_insert_with_key(|item| {
        items.push(item.clone());
        items.len() as u32 - 1
    })
}

impl Info {
    pub(crate) fn continuing(info: ModuleInfo, accesses: Vec<Row>) -> Self {
        let asked = |kernel: &Kernel| (kernel.symbol.clone(), kernel.questions.clone());
        Self {
            questions: info.kernels.iter().map(asked).collect(),
            info,
            accesses,
            ..Self::default()
        }
    }

    pub(crate) fn into_parts(self) -> (ModuleInfo, Vec<Row>) {
        (self.info, self.accesses)
    }

    /// Enters a group of accesses in the table, and returns the number of the first.
    pub(crate) fn accesses(&mut self, group: Vec<AccessEntry>) -> u32 {
        let row = |(index, access): (usize, &AccessEntry)| access.row(index + 1 == group.len());
        self.rows(group.iter().enumerate().map(row).collect())
    }

    pub(crate) fn rows(&mut self, rows: Vec<Row>) -> u32 {
        *self.access_numbers.entry(rows).or_insert_with_key(|rows| {
            let first = self.accesses.len();
            self.accesses.extend(rows);
            first as u32
        })
    }

    pub(crate) fn questions_of(&mut self, kernel: Value) -> &mut Questions {
        self.questions.entry(kernel.name()).or_default()
    }

    pub(crate) fn string(&mut self, text: String) -> StringId {
        StringId(intern(&mut self.info.strings, &mut self.strings, text))
    }

    pub(crate) fn site(&mut self, instruction: Value, action: Action) -> SiteId {
        let position = match best_location(instruction) {
            Some(location) => self.location(location),
            None => {
                let function = Some(instruction.function().name());
                self.position(
                    SourceLine {
                        function,
                        file: None,
                        line: 0,
                    },
                    0,
                    None,
                )
            }
        };
        SiteId(intern(
            &mut self.info.sites,
            &mut self.sites,
            Site { position, action },
        ))
    }

    /// `symbol` names the object if there is no debug information.
    pub(crate) fn object(
        &mut self,
        space: Space,
        variable: Option<DebugVariable>,
        symbol: &str,
    ) -> ObjectId {
        let name = variable
            .map(DebugVariable::name)
            .filter(|name| !name.is_empty());
        let (space, name) = match (name, symbol.strip_prefix("__const.")) {
            (Some(name), _) => (space, name),
            // A local array that is never written is read from its initialiser instead.
            (None, Some(local)) => (
                Space::Stack,
                local.split('.').nth(1).unwrap_or("").to_owned(),
            ),
            (None, None) => (space, symbol.split('.').next().unwrap_or("").to_owned()),
        };
        let object = Object {
            space,
            name: (!name.is_empty()).then(|| self.string(name)),
            declared: variable.map(|variable| self.position(variable.source_line(), 0, None)),
        };
        ObjectId(intern(&mut self.info.objects, &mut self.objects, object))
    }

    /// The object that a global, an alloca or an argument stores.
    pub(crate) fn object_in(&mut self, space: Space, storage: Value) -> ObjectId {
        self.object(space, storage.debug_variable(), &storage.name())
    }

    pub(crate) fn note_biased_pointers(&mut self) {
        self.info.biases_pointers = true;
    }

    pub(crate) fn add_global(&mut self, global: Global) {
        self.info.globals.push(global);
    }

    fn location(&mut self, location: DebugLocation) -> PositionId {
        if let Some(&known) = self.locations.get(&location) {
            return known;
        }
        let inlined_at = location.inlined_at().map(|call| self.location(call));
        let position = self.position(location.source_line(), location.column(), inlined_at);
        self.locations.insert(location, position);
        position
    }

    fn position(
        &mut self,
        at: SourceLine,
        column: u32,
        inlined_at: Option<PositionId>,
    ) -> PositionId {
        let function = at.function.map(|function| self.string(function));
        let file = at.file.map(|file| self.string(file));
        let position = Position {
            function,
            file,
            line: at.line,
            column,
            inlined_at,
        };
        PositionId(intern(
            &mut self.info.positions,
            &mut self.positions,
            position,
        ))
    }
}
