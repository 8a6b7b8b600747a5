//! Lays out findings, warnings and the summary for a terminal.
//!
//! Names, paths and source lines come from the checked program, so all text passes [`escape::text`].

mod abridge;
mod arguments;
mod excerpt;
mod wording;

use std::path::{Path, PathBuf};

use self::excerpt::Excerpt;
use crate::origin::{first_user_frame, is_in_library_source, library_call, prebuilt_library};
use crate::{Finding, Frame, Object, Space, Summary, escape};

pub(crate) struct Renderer {
    pub(crate) color: bool,
    /// Nothing is shortened, folded or left out.
    pub(crate) is_verbose: bool,
    /// Files below this folder are shown by their relative path.
    pub(crate) working_dir: Option<PathBuf>,
    /// `None` for a report that is merged from many processes.
    pub(crate) pid: Option<u32>,
}

/// The values are ANSI SGR parameters.
#[derive(Clone, Copy)]
struct Style(Option<&'static str>);

impl Style {
    const PLAIN: Self = Self(None);
    const BOLD: Self = Self(Some("1"));
    const ERROR: Self = Self(Some("1;31"));
    const WARNING: Self = Self(Some("1;33"));
    const EVENT: Self = Self(Some("1;34"));
    const CONTEXT: Self = Self(Some("32"));
}

impl Renderer {
    pub(crate) fn finding(&self, finding: &Finding) -> String {
        let mut page = self.page();
        page.headline(Style::ERROR, "ERROR", &page.title(finding));
        if let Some(event) = wording::event(finding) {
            page.line(Style::EVENT, &event);
        }
        page.stack_with_source(&finding.stack);
        for note in wording::notes(finding) {
            page.line(Style::CONTEXT, &note);
        }
        for related in &finding.related {
            page.line(Style::EVENT, &wording::related(finding, related));
            page.stack_with_source(&related.stack);
            if !related.launched.is_empty() {
                page.line(Style::CONTEXT, "That kernel was launched at");
                page.stack(&related.launched);
            }
        }
        if let Some(object) = &finding.object {
            page.object(wording::place(finding, object), object);
        }
        if let Some(launch) = wording::launch(finding) {
            page.line(Style::CONTEXT, &launch);
            match library_call(finding).is_some() || is_all_in_libraries(&finding.stack) {
                true => page.stack_with_source(&finding.launched),
                false => page.stack(&finding.launched),
            }
        }
        for line in arguments::lines(finding, self.is_verbose) {
            page.line(Style::CONTEXT, &line);
        }
        if let Some(label) = &finding.label {
            page.line(Style::CONTEXT, &format!("Found during {label}"));
        }
        page.text
    }

    /// The summary line, after a warning for each way in which something may have been missed.
    pub(crate) fn summary(&self, summary: &Summary) -> String {
        let mut page = self.page();
        for warning in wording::coverage_warnings(summary) {
            page.headline(Style::WARNING, "WARNING", &warning);
        }
        page.headline(Style::BOLD, "SUMMARY", &wording::summary(summary));
        page.text
    }

    pub(crate) fn warning(&self, message: &str) -> String {
        self.message(Style::WARNING, "WARNING", message)
    }

    /// `ERROR` is kept for bugs in the user's program.
    pub(crate) fn error(&self, message: &str) -> String {
        self.message(Style::ERROR, "FAILURE", message)
    }

    /// The function and line of a stack's innermost frame in the user's source.
    pub(crate) fn place(&self, stack: &[Frame]) -> String {
        let frame = stack.get(first_user_frame(stack).unwrap_or(0));
        frame
            .map(|frame| self.page().place(frame))
            .unwrap_or_default()
    }

    fn message(&self, style: Style, label: &str, message: &str) -> String {
        let mut page = self.page();
        let mut lines = message.lines();
        page.headline(style, label, lines.next().unwrap_or_default());
        lines.for_each(|line| page.line(Style::PLAIN, &format!("    {line}")));
        page.text
    }

    fn page(&self) -> Page<'_> {
        Page {
            renderer: self,
            text: String::new(),
        }
    }
}

fn is_all_in_libraries(stack: &[Frame]) -> bool {
    !stack.is_empty() && stack.iter().all(is_in_library_source)
}

/// Collects a whole report, so that it goes out in one write.
struct Page<'a> {
    renderer: &'a Renderer,
    text: String,
}

impl Page<'_> {
    fn line(&mut self, style: Style, text: &str) {
        let text = escape::text(text);
        self.text += &match style.0.filter(|_| self.renderer.color) {
            Some(parameters) => format!("\x1b[{parameters}m{text}\x1b[0m\n"),
            None => text + "\n",
        };
    }

    fn headline(&mut self, style: Style, label: &str, text: &str) {
        let process = self.renderer.pid.map(|pid| format!("=={pid}== "));
        let process = process.unwrap_or_default();
        self.line(style, &format!("{process}{label}: hipsan: {text}"));
    }

    /// A kernel that is a library's template says little, so the user's own line comes before it.
    fn title(&self, finding: &Finding) -> String {
        let mut title = finding.kind.to_string();
        if finding.stack.last().is_some_and(is_in_library_source) {
            let mut stacks = [&finding.stack, &finding.launched].into_iter();
            if let Some(frame) = stacks.find_map(|stack| stack.get(first_user_frame(stack)?)) {
                title += &format!(" at {}", self.location(frame));
            }
        }
        match (&finding.launch_name, &finding.kernel) {
            (Some(name), _) => format!("{title} in '{}'", self.name(name)),
            (None, Some(kernel)) => format!("{title} in {}", self.name(kernel)),
            (None, None) => title,
        }
    }

    fn name(&self, name: &str) -> String {
        match self.renderer.is_verbose {
            true => name.to_owned(),
            false => abridge::name(name),
        }
    }

    fn object(&mut self, place: String, object: &Object) {
        let [made, ended] = match object.space {
            Space::Section => ["mapped", "unmapped"],
            _ => ["allocated", "freed"],
        };
        let history = [
            ("declared", object.declared.as_slice()),
            (made, &object.allocated),
            (ended, &object.freed),
        ];
        let mut place = Some(place);
        for (verb, stack) in history.into_iter().filter(|(_, stack)| !stack.is_empty()) {
            let lead = match place.take() {
                Some(place) => format!("{place}, {verb} at"),
                None => format!("and {verb} at"),
            };
            if verb == "declared" {
                let location = stack.iter().map(|frame| self.location(frame));
                self.line(
                    Style::CONTEXT,
                    &format!("{lead} {}", location.collect::<String>()),
                );
            } else {
                self.line(Style::CONTEXT, &lead);
                self.stack(stack);
            }
        }
        if let Some(place) = place {
            self.line(Style::CONTEXT, &place);
        }
    }

    fn stack(&mut self, stack: &[Frame]) {
        self.frames(stack, None);
    }

    fn stack_with_source(&mut self, stack: &[Frame]) {
        self.frames(stack, first_user_frame(stack));
    }

    /// Quotes the source of the frame `quoted`. What happens inside a library takes one line, which
    /// names the function by which it was entered.
    fn frames(&mut self, stack: &[Frame], quoted: Option<usize>) {
        let is_verbose = self.renderer.is_verbose;
        let is_inside = |frame: &Frame| {
            !is_verbose && (prebuilt_library(frame).is_some() || is_in_library_source(frame))
        };
        // With no line of the user's, the innermost is the best that there is.
        let apart = usize::from(is_all_in_libraries(stack));
        let (first, rest) = stack.split_at(apart);
        let runs = rest.chunk_by(|inner, outer| is_inside(inner) && is_inside(outer));
        let mut depth = 0;
        for run in first.chunks(1).chain(runs) {
            let (entry, last) = (&run[run.len() - 1], depth + run.len() - 1);
            let more = (last > depth).then(|| format!("-{last}"));
            let place = match prebuilt_library(entry).filter(|_| !is_verbose) {
                Some(library) => format!("{} (in {library})", self.function(entry)),
                None => self.place(entry),
            };
            let line = format!("    #{depth}{} {place}", more.unwrap_or_default());
            self.line(Style::PLAIN, line.trim_end());
            if quoted == Some(depth)
                && let Some(excerpt) = Excerpt::of(entry)
            {
                self.line(Style::PLAIN, &excerpt.source);
                if let Some(caret) = &excerpt.caret {
                    self.line(Style::ERROR, caret);
                }
            }
            depth = last + 1;
        }
    }

    fn function(&self, frame: &Frame) -> String {
        self.name(frame.function.as_deref().unwrap_or("??"))
    }

    fn place(&self, frame: &Frame) -> String {
        format!("{} {}", self.function(frame), self.location(frame))
    }

    fn location(&self, frame: &Frame) -> String {
        let Some(file) = &frame.file else {
            return match (&frame.module, frame.offset) {
                (Some(module), Some(offset)) => format!("({module}+{offset:#x})"),
                (Some(module), None) => format!("({module})"),
                (None, Some(offset)) => format!("(+{offset:#x})"),
                (None, None) => String::new(),
            };
        };
        let file = Path::new(file);
        let working_dir = self
            .renderer
            .working_dir
            .as_deref()
            .filter(|dir| dir.parent().is_some());
        let relative = working_dir.and_then(|dir| file.strip_prefix(dir).ok());
        let file = relative.unwrap_or(file).display();
        match (frame.line, frame.column) {
            (Some(line), Some(column)) => format!("{file}:{line}:{column}"),
            (Some(line), None) => format!("{file}:{line}"),
            (None, _) => file.to_string(),
        }
    }
}

#[cfg(test)]
mod tests;
