//! A thin layer over `roxmltree` that gives each element its line number.

use quorate_api::document::Diagnostic;
use roxmltree::{Document, Error, Node, ParsingOptions};

use crate::source::{LineIndex, problem_at};

pub(crate) struct Xml<'a> {
    document: Document<'a>,
    lines: LineIndex,
    /// Bytes of white space before the first tag. XML forbids them, but pasting often leaves them.
    skipped: usize,
}

#[derive(Clone, Copy)]
pub(crate) struct Element<'a> {
    node: Node<'a, 'a>,
    xml: &'a Xml<'a>,
}

impl<'a> Xml<'a> {
    /// Old files of Spring have a DOCTYPE, whose address is never read. One that declares an entity
    /// is refused, so none is ever expanded.
    pub(crate) fn parse(text: &'a str) -> Result<Xml<'a>, Diagnostic> {
        let (lines, skipped) = (LineIndex::new(text), text.len() - text.trim_start().len());
        let options = ParsingOptions {
            allow_dtd: !text.contains("<!ENTITY"),
            ..ParsingOptions::default()
        };
        let document = Document::parse_with_options(&text[skipped..], options).map_err(
            |error| match error {
                Error::DtdDetected => {
                    let line = lines.at(text.find("<!DOCTYPE").unwrap_or(0));
                    problem_at(
                        line,
                        "a DOCTYPE that declares entities is not read; write their text in place",
                    )
                }
                _ => {
                    let line = lines.at(skipped) - 1 + error.pos().row as usize;
                    problem_at(line, format!("this is not XML: {error}"))
                }
            },
        )?;
        Ok(Xml {
            document,
            lines,
            skipped,
        })
    }

    pub(crate) fn root(&'a self) -> Element<'a> {
        Element {
            node: self.document.root_element(),
            xml: self,
        }
    }
}

impl<'a> Element<'a> {
    pub(crate) fn line(self) -> usize {
        self.xml.lines.at(self.offset())
    }

    /// Where it starts in the file, which tells it from every other element.
    pub(crate) fn offset(self) -> usize {
        self.xml.skipped + self.node.range().start
    }

    /// How much of the file it takes, with all that is within it.
    pub(crate) fn bytes(self) -> usize {
        self.node.range().len()
    }

    pub(crate) fn name(self) -> &'a str {
        self.node.tag_name().name()
    }

    pub(crate) fn namespace(self) -> &'a str {
        self.node.tag_name().namespace().unwrap_or_default()
    }

    pub(crate) fn attribute(self, name: &str) -> Option<&'a str> {
        let mut plain = self
            .node
            .attributes()
            .filter(|each| each.namespace().is_none());
        plain
            .find(|each| each.name() == name)
            .map(|each| each.value())
    }

    pub(crate) fn attributes(self) -> impl Iterator<Item = (&'a str, &'a str)> {
        self.node
            .attributes()
            .map(|each| (each.name(), each.value()))
    }

    pub(crate) fn attributes_in(
        self,
        namespace: &'a str,
    ) -> impl Iterator<Item = (&'a str, &'a str)> {
        let all = self.node.attributes();
        all.filter(move |each| each.namespace() == Some(namespace))
            .map(|each| (each.name(), each.value()))
    }

    pub(crate) fn children(self) -> impl Iterator<Item = Element<'a>> {
        self.elements(self.node.children())
    }

    /// Starts with this element itself.
    pub(crate) fn descendants(self) -> impl Iterator<Item = Element<'a>> {
        self.elements(self.node.descendants())
    }

    pub(crate) fn child(self, name: &str) -> Option<Element<'a>> {
        self.children().find(|child| child.name() == name)
    }

    /// The element's own text, trimmed, and joined where a comment splits it.
    pub(crate) fn text(self) -> String {
        let parts = self.node.children().filter(Node::is_text);
        let text = String::from_iter(parts.filter_map(|part| part.text()));
        text.trim().to_owned()
    }

    /// The text of a child, unless it is empty.
    pub(crate) fn child_text(self, name: &str) -> Option<String> {
        let text = self.child(name).map(Element::text);
        text.filter(|text| !text.is_empty())
    }

    fn elements(
        self,
        nodes: impl Iterator<Item = Node<'a, 'a>>,
    ) -> impl Iterator<Item = Element<'a>> {
        let elements = nodes.filter(Node::is_element);
        elements.map(move |node| Element { node, ..self })
    }
}
