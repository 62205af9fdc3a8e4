//! A bean of Spring's XML: its class and its properties, however they are spelled or inherited.

use std::collections::BTreeMap;

use quorate_api::document::Diagnostic;
use quorate_model::limits;

use crate::budget::Budget;
use crate::spring::Environment;
use crate::xml::Element;

/// What a property, or an item of a list or a map, is set to.
#[derive(Clone)]
pub(super) enum Value<'a> {
    Text(String),
    /// The name of a bean.
    Reference(&'a str),
    /// An inner bean, a list or a map.
    Element(Element<'a>),
}

/// The elements of a file that have names, and the values for its placeholders.
pub(super) struct Context<'a> {
    named: BTreeMap<&'a str, Element<'a>>,
    environment: &'a Environment,
    budget: Budget,
}

/// Each property is removed as it is read, so those that remain are not carried over.
pub(super) struct Bean<'a> {
    pub(super) element: Element<'a>,
    pub(super) class: &'a str,
    properties: BTreeMap<String, Value<'a>>,
    /// The error says why some of what it inherits is not known.
    pub(super) inheritance: Result<(), String>,
    context: &'a Context<'a>,
    /// The keys of placeholders that took their defaults.
    pub(super) defaulted: Vec<String>,
}

impl<'a> Context<'a> {
    pub(super) fn new(root: Element<'a>, environment: &'a Environment) -> Context<'a> {
        let mut named = BTreeMap::new();
        let lists = root.descendants().filter(|each| each.name() == "beans");
        for element in lists.flat_map(Element::children) {
            match (element.attribute("alias"), element.attribute("name")) {
                (Some(alias), Some(name)) => {
                    let target = named.get(name).copied();
                    named.extend(target.map(|target| (alias, target)));
                }
                _ => named.extend(names(element).map(|name| (name, element))),
            }
        }
        let budget = Budget::for_copies("the beans' parents and references");
        Context {
            named,
            environment,
            budget,
        }
    }

    /// The element that a value is, or refers to.
    pub(super) fn element(&self, value: &Value<'a>) -> Result<Element<'a>, String> {
        match value {
            Value::Element(element) => Ok(*element),
            Value::Reference(name) => {
                let element = self.find(name)?;
                self.budget.charge(element.bytes())?;
                Ok(element)
            }
            Value::Text(text) => Err(format!("{text:?} should be a bean")),
        }
    }

    fn find(&self, name: &str) -> Result<Element<'a>, String> {
        (self.named.get(name).copied())
            .ok_or_else(|| format!("the bean {name:?} is not in this file"))
    }

    /// The items of a list. Spring takes any other value for a list of one.
    pub(super) fn items(&self, value: Value<'a>) -> Vec<Value<'a>> {
        match self.element(&value) {
            Ok(list) if matches!(list.name(), "list" | "array" | "set") => {
                let items = list.children().filter(|each| each.name() != "description");
                items.map(value_of_element).collect()
            }
            _ => vec![value],
        }
    }

    /// Fails once the file has copied too much.
    pub(super) fn bean(&'a self, element: Element<'a>) -> Result<Bean<'a>, Diagnostic> {
        let mut lineage = vec![element];
        let inheritance = self.add_parents(&mut lineage);
        let inherited = lineage[1..].iter().map(|parent| parent.bytes());
        self.budget.charge_at(element.line(), inherited.sum())?;
        let class = lineage.iter().find_map(|each| each.attribute("class"));
        Ok(Bean {
            inheritance,
            element,
            class: class.unwrap_or_default().trim(),
            properties: lineage.into_iter().rev().flat_map(properties).collect(),
            context: self,
            defaulted: Vec::new(),
        })
    }

    fn add_parents(&self, lineage: &mut Vec<Element<'a>>) -> Result<(), String> {
        while let Some(name) = lineage.last().and_then(|last| last.attribute("parent")) {
            if lineage.len() > limits::IMPORT_DEPTH {
                let most = limits::IMPORT_DEPTH;
                return Err(format!("its parents form a cycle, or are more than {most}"));
            }
            lineage.push(self.find(name).map_err(|why| format!("parent: {why}"))?);
        }
        Ok(())
    }
}

impl<'a> Bean<'a> {
    pub(super) fn id(&self) -> Option<&'a str> {
        names(self.element).next()
    }

    pub(super) fn has(&self, property: &str) -> bool {
        self.properties.contains_key(property)
    }

    pub(super) fn take(&mut self, property: &str) -> Option<Value<'a>> {
        self.properties.remove(property)
    }

    pub(super) fn unread(&self) -> impl Iterator<Item = &str> {
        self.properties.keys().map(String::as_str)
    }

    /// A text with its placeholders filled in.
    pub(super) fn fill(&mut self, text: &str) -> Result<String, String> {
        let text = (self.context.environment).fill(text, &mut self.defaulted)?;
        match text.contains("#{") {
            true => Err(format!("only Spring can work out {text}; write its value")),
            false => Ok(text),
        }
    }

    /// Takes a property that is text, unless it is blank.
    pub(super) fn text(&mut self, property: &str) -> Result<Option<String>, String> {
        let text = match self.take(property) {
            None => return Ok(None),
            Some(Value::Text(text)) => self.fill(&text),
            Some(_) => Err("it is set by another bean; write its value".to_owned()),
        };
        let text = text.map_err(|why| format!("{property}: {why}"))?;
        Ok(Some(text.trim().to_owned()).filter(|text| !text.is_empty()))
    }

    pub(super) fn number(&mut self, property: &str) -> Result<Option<i64>, String> {
        let read = |text: String| {
            (text.parse()).map_err(|_| format!("{property}: {text:?} is not a whole number"))
        };
        self.text(property)?.map(read).transpose()
    }

    pub(super) fn flag(&mut self, property: &str) -> Result<Option<bool>, String> {
        let read = |text: String| crate::spring::flag(&text);
        let flag = self.text(property)?.map(read).transpose();
        flag.map_err(|why| format!("{property}: {why}"))
    }
}

/// A bean's id, and then its other names.
fn names(element: Element<'_>) -> impl Iterator<Item = &str> {
    let all = ["id", "name"].map(|attribute| element.attribute(attribute).unwrap_or_default());
    let names = all.into_iter().flat_map(|all| all.split([',', ';', ' ']));
    names.filter(|name| !name.is_empty())
}

/// A bean's own properties, from `<property>` elements and from attributes such as `p:job-ref`.
fn properties(bean: Element<'_>) -> impl Iterator<Item = (String, Value<'_>)> {
    let attributes = bean.attributes_in("http://www.springframework.org/schema/p");
    let attributes = attributes.map(|(name, text)| match name.strip_suffix("-ref") {
        Some(name) => (name, Value::Reference(text)),
        None => (name, Value::Text(text.to_owned())),
    });
    let elements = bean.children().filter(|child| child.name() == "property");
    let elements = elements.filter_map(|each| Some((each.attribute("name")?, value_within(each)?)));
    (attributes.chain(elements)).map(|(name, value)| (property_name(name), value))
}

/// Spring reads `cron-expression` and `CronExpression` as `cronExpression`.
fn property_name(written: &str) -> String {
    let mut name = String::new();
    for (index, word) in written.trim().split('-').enumerate() {
        let mut letters = word.chars();
        name.extend(letters.next().map(|first| match index {
            0 => first.to_ascii_lowercase(),
            _ => first.to_ascii_uppercase(),
        }));
        name.extend(letters);
    }
    name
}

/// The value of a `<property>`, an `<entry>` or a `<constructor-arg>`.
pub(super) fn value_within(holder: Element<'_>) -> Option<Value<'_>> {
    let text = holder.attribute("value").map(str::to_owned);
    let reference = holder.attribute("ref").or(holder.attribute("value-ref"));
    let mut children = holder.children();
    let child = children.find(|child| !matches!(child.name(), "description" | "meta" | "key"));
    (text.map(Value::Text))
        .or(reference.map(Value::Reference))
        .or(child.map(value_of_element))
}

fn value_of_element(element: Element<'_>) -> Value<'_> {
    let mut names = ["bean", "local", "parent"].into_iter();
    let name = names.find_map(|attribute| element.attribute(attribute));
    match (element.name(), name) {
        ("value" | "null", _) => Value::Text(element.text()),
        ("ref", Some(name)) => Value::Reference(name),
        ("idref", Some(name)) => Value::Text(name.to_owned()),
        _ => Value::Element(element),
    }
}
