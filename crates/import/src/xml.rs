//! XML elements that know their lines.

use quorate_api::document::Problem;
use roxmltree::{Document, Error, Node};

use super::gather::Lines;
use super::problem;

pub struct Xml<'a> {
    document: Document<'a>,
    lines: Lines,
    /// Blank bytes before the first tag, which XML forbids and pasting leaves.
    skipped: usize,
}

#[derive(Clone, Copy)]
pub struct Element<'a> {
    node: Node<'a, 'a>,
    xml: &'a Xml<'a>,
}

impl<'a> Xml<'a> {
    /// A DOCTYPE is refused, so no entity is ever expanded.
    pub fn parse(text: &'a str) -> Result<Xml<'a>, Problem> {
        let (lines, skipped) = (Lines::new(text), text.len() - text.trim_start().len());
        let document = Document::parse(&text[skipped..]).map_err(|error| match error {
            Error::DtdDetected => {
                let line = lines.at(text.find("<!DOCTYPE").unwrap_or(0));
                problem(line, "a DOCTYPE is not read; remove it")
            }
            _ => {
                let line = lines.at(skipped) - 1 + error.pos().row as usize;
                problem(line, format!("this is not XML: {error}"))
            }
        })?;
        Ok(Xml {
            document,
            lines,
            skipped,
        })
    }

    pub fn root(&'a self) -> Element<'a> {
        Element {
            node: self.document.root_element(),
            xml: self,
        }
    }
}

impl<'a> Element<'a> {
    pub fn line(self) -> usize {
        self.xml
            .lines
            .at(self.xml.skipped + self.node.range().start)
    }

    pub fn name(self) -> &'a str {
        self.node.tag_name().name()
    }

    pub fn namespace(self) -> &'a str {
        self.node.tag_name().namespace().unwrap_or_default()
    }

    pub fn attribute(self, name: &str) -> Option<&'a str> {
        self.node.attribute(name)
    }

    pub fn attributes(self) -> impl Iterator<Item = (&'a str, &'a str)> {
        self.node
            .attributes()
            .map(|each| (each.name(), each.value()))
    }

    pub fn children(self) -> impl Iterator<Item = Element<'a>> {
        self.elements(self.node.children())
    }

    /// Starts with this element itself.
    pub fn descendants(self) -> impl Iterator<Item = Element<'a>> {
        self.elements(self.node.descendants())
    }

    pub fn child(self, name: &str) -> Option<Element<'a>> {
        self.children().find(|child| child.name() == name)
    }

    /// Trimmed, and joined where a comment cuts it.
    pub fn text(self) -> String {
        let parts = self.node.children().filter(Node::is_text);
        let text = String::from_iter(parts.filter_map(|part| part.text()));
        text.trim().to_owned()
    }

    /// The text of a child, unless it is empty.
    pub fn value(self, name: &str) -> Option<String> {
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
