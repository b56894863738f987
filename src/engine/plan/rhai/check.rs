//! Finds misspelt names before any host is touched. Rhai itself would meet one only when it got
//! there.

use std::collections::{HashMap, HashSet};

use rhai::{AST, ASTNode, Expr, FnCallExpr, Position, Stmt};

use super::Script;
use crate::base::error::Error;
use crate::engine::plan::context::MISTAKE;
use crate::engine::plan::{Session, callee_problems, unsupported};
use crate::engine::project::Location;

/// Functions that are part of Rhai's syntax.
const KEYWORDS: [&str; 9] = [
    "print",
    "debug",
    "type_of",
    "Fn",
    "call",
    "curry",
    "is_shared",
    "is_def_fn",
    "is_def_var",
];

/// Pairs of a function's name and a number of arguments that the function takes.
type Signatures = HashSet<(String, usize)>;

struct Call {
    expression: FnCallExpr,
    is_method: bool,
    position: Position,
}

struct Import {
    alias: String,
    /// The name of the imported script, if it is a literal.
    name: Option<String>,
    position: Position,
}

/// A variable that a closure captures while the closure is given to a method of that variable.
struct Clash {
    variable: String,
    method: String,
    position: Position,
}

/// What a walk over a script finds.
#[derive(Default)]
struct Findings {
    calls: Vec<Call>,
    imports: Vec<Import>,
    /// The keys of map literals. A map's member may be a closure, which is called like a method.
    keys: HashSet<String>,
    clashes: Vec<Clash>,
}

impl Findings {
    fn of(ast: &AST) -> Findings {
        let mut findings = Findings::default();
        ast.walk(&mut |path| findings.visit(path));
        let calls = &mut findings.calls;
        calls.sort_by_key(|call| (call.position.line(), call.position.position()));
        calls.dedup_by_key(|call| (call.position, call.expression.name.clone()));
        findings
    }

    fn visit(&mut self, path: &[ASTNode]) -> bool {
        let mut call = |expression: &FnCallExpr, is_method, position: &Position| {
            self.calls.push(Call {
                expression: expression.clone(),
                is_method,
                position: *position,
            });
        };
        match path.last() {
            Some(
                ASTNode::Expr(Expr::FnCall(expression, at))
                | ASTNode::Stmt(Stmt::FnCall(expression, at)),
            ) => call(expression, false, at),
            Some(ASTNode::Expr(Expr::MethodCall(expression, at))) => {
                call(expression, true, at);
                // Rhai's walk does not enter a method's arguments.
                for argument in &expression.args {
                    argument.walk(&mut Vec::new(), &mut |path| self.visit(path));
                }
            }
            Some(ASTNode::Expr(Expr::Dot(access, ..))) => {
                self.clashes.extend(clash(&access.lhs, &access.rhs))
            }
            Some(ASTNode::Expr(Expr::Map(entries, _))) => self
                .keys
                .extend(entries.0.iter().map(|(key, _)| key.name.to_string())),
            Some(ASTNode::Stmt(Stmt::Import(import, at))) => self.imports.push(Import {
                alias: import.1.name.to_string(),
                name: literal(&import.0),
                position: *at,
            }),
            _ => {}
        }
        true
    }
}

/// Finds a closure that captures `subject` among the arguments of its method. The method holds the
/// variable while it runs, so the closure cannot have it.
fn clash(subject: &Expr, member: &Expr) -> Option<Clash> {
    let Expr::Variable(variable, _, at) = subject else {
        return None;
    };
    let is_captured = |statement: &Stmt| match statement {
        Stmt::Share(shared) => shared.iter().any(|it| it.0.name == variable.1),
        _ => false,
    };
    let captures =
        |argument: &Expr| matches!(argument, Expr::Stmt(block) if block.iter().any(is_captured));
    match member {
        Expr::Dot(chain, ..) | Expr::Index(chain, ..) => clash(subject, &chain.lhs),
        Expr::MethodCall(call, _) if call.args.iter().any(captures) => Some(Clash {
            variable: variable.1.to_string(),
            method: call.name.to_string(),
            position: *at,
        }),
        _ => None,
    }
}

fn literal(expression: &Expr) -> Option<String> {
    if let Expr::StringConstant(text, _) = expression {
        Some(text.to_string())
    } else {
        None
    }
}

fn defined_in(ast: &AST) -> Signatures {
    ast.iter_functions()
        .map(|function| (function.name.to_owned(), function.params.len()))
        .collect()
}

impl Script {
    /// The mistakes in this script, and in the libraries and plans that it names. `seen` holds the
    /// files that have been checked already.
    pub fn problems(&self, session: &Session, seen: &mut HashSet<Location>) -> Vec<Error> {
        let findings = Findings::of(&self.ast);
        let place = |error: Error, position| self.engine.place(error, &self.file, position);

        let mut problems = Vec::new();

        let mut libraries = HashMap::new();
        for import in &findings.imports {
            let mut functions = None;
            if let Some(name) = &import.name {
                match Script::library(session, name) {
                    Ok(library) => {
                        let is_new = seen.insert(library.location.clone());
                        if is_new {
                            problems.extend(library.problems(session, seen));
                        }
                        functions = Some(defined_in(&library.ast));
                    }
                    Err(error) => problems.push(place(error, import.position)),
                }
            }
            libraries.insert(import.alias.as_str(), functions);
        }
        let own = defined_in(&self.ast);
        let natives = self.engine.rhai.collect_fn_metadata(
            None,
            |it| Some((it.metadata.name.to_string(), it.metadata.num_params)),
            true,
        );
        let names = Names {
            session,
            libraries,
            known: natives.into_iter().chain(own.iter().cloned()).collect(),
            own,
            keys: &findings.keys,
        };

        for Clash {
            variable,
            method,
            position,
        } in &findings.clashes
        {
            if names.may_only_store_closure(method) {
                continue;
            }
            let error = Error::new(
                MISTAKE,
                format!("'{variable}' is used inside a closure while its {method} runs"),
            );
            problems.push(place(error.hint(super::errors::COPY_FIRST), *position));
        }
        for call in &findings.calls {
            for error in names.check(call, seen) {
                problems.push(place(error, call.position));
            }
            if let Some(list) = names.list_of_resources(call) {
                for error in super::resources::problems(&self.ast, list) {
                    problems.push(place(error, call.position));
                }
            }
        }
        problems
    }
}

/// The functions that one script can call.
struct Names<'a> {
    session: &'a Session,
    /// The functions of each import, by its alias. `None` where they cannot be known.
    libraries: HashMap<&'a str, Option<Signatures>>,
    /// The script's own functions.
    own: Signatures,
    /// The script's own functions, and those that are registered with Rhai.
    known: Signatures,
    /// The keys of the script's map literals.
    keys: &'a HashSet<String>,
}

impl Names<'_> {
    /// Whether a method may keep a closure without calling it, as a script's own method may.
    fn may_only_store_closure(&self, method: &str) -> bool {
        ["push", "insert", "set"].contains(&method)
            || self.own.iter().any(|(name, _)| name == method)
            || self.keys.contains(method)
    }

    /// The list that the call gives to our function `resources`, if it is a call of that.
    fn list_of_resources<'c>(&self, call: &'c Call) -> Option<&'c Expr> {
        let FnCallExpr {
            name,
            namespace,
            args,
            ..
        } = &call.expression;
        let is_hidden = self.own.contains(&(name.to_string(), args.len()));
        let is_ours = name == "resources" && namespace.is_empty() && !call.is_method && !is_hidden;
        args.get(1).filter(|_| is_ours)
    }

    /// The mistakes in one call.
    fn check(&self, call: &Call, seen: &mut HashSet<Location>) -> Vec<Error> {
        let name = call.expression.name.as_str();
        let namespace = call.expression.namespace.to_string();
        let count = call.expression.args.len() + usize::from(call.is_method);
        let full = if namespace.is_empty() {
            name.to_owned()
        } else {
            format!("{namespace}::{name}")
        };
        match self.libraries.get(namespace.as_str()) {
            Some(Some(library)) => return unknown(name, count, library, &full),
            Some(None) => return Vec::new(),
            None => {}
        }
        let is_syntax = !name.starts_with(char::is_alphabetic)
            || call.expression.op_token.is_some()
            || KEYWORDS.contains(&full.as_str());
        // As a method, a script's function gets the value as `this`, not as an argument.
        let is_own = self
            .own
            .contains(&(full.clone(), call.expression.args.len()))
            || (call.is_method && self.keys.contains(name));
        if is_syntax || is_own {
            return Vec::new();
        }
        if full == "exit" {
            return vec![super::setup::no_exit()];
        }
        let is_known = self.known.contains(&(full.clone(), count));
        if let Some(function) = self.session.functions().find(|it| it.name() == full) {
            match function.wrong_arity(count) {
                None => return references(self.session, call, seen),
                Some(error) if !is_known => return vec![error],
                // One of Rhai's own functions has the same name.
                Some(_) => {}
            }
        }
        if is_known && namespace.is_empty() {
            return Vec::new();
        }
        match unsupported::function(&full) {
            Some(refusal) => vec![refusal],
            None => unknown(&full, count, &self.suggestions(), &full),
        }
    }

    /// The functions to suggest for an unknown name. Ours are listed only with their namespaces.
    fn suggestions(&self) -> Signatures {
        let functions = || self.session.functions();
        let is_namespaced = |name: &str| {
            functions().any(|function| function.name().ends_with(&format!("::{name}")))
        };
        let ours = functions().map(|function| (function.name().to_owned(), usize::MAX));
        let others = self.known.iter().filter(|(name, _)| !is_namespaced(name));
        ours.chain(others.cloned()).collect()
    }
}

/// The mistake, if `known` has no function `name` that takes `count` arguments.
fn unknown(name: &str, count: usize, known: &Signatures, shown: &str) -> Vec<Error> {
    if known.contains(&(name.to_owned(), count)) {
        Vec::new()
    } else if known.iter().any(|(other, _)| other == name) {
        vec![Error::new(
            MISTAKE,
            format!("{shown} does not take {count} arguments"),
        )]
    } else {
        let mut names: Vec<&String> = known.iter().map(|(name, _)| name).collect();
        names.sort();
        vec![Error::new(MISTAKE, format!("no function is named '{shown}'")).suggest(name, names)]
    }
}

/// Checks the task or plan that a call names by a literal.
fn references(session: &Session, call: &Call, seen: &mut HashSet<Location>) -> Vec<Error> {
    if call.is_method {
        return Vec::new();
    }
    let arguments = &call.expression.args;
    let Some(name) = arguments.first().and_then(literal) else {
        return Vec::new();
    };
    let keys: Vec<&str> = match arguments.last() {
        Some(Expr::Map(entries, _)) => entries.0.iter().map(|(key, _)| key.name.as_str()).collect(),
        _ => Vec::new(),
    };
    callee_problems(session, &call.expression.name, &name, &keys, seen)
}
