//! Finds misspelt names before any host is touched. Rhai itself would meet one only when it got there.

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

/// Each function's name, and a number of arguments that it takes.
type Signatures = HashSet<(String, usize)>;

struct Call {
    expression: FnCallExpr,
    is_method: bool,
    position: Position,
}

#[derive(Default)]
struct Survey {
    calls: Vec<Call>,
    /// Each import's alias, its name if that is a literal, and where it stands.
    imports: Vec<(String, Option<String>, Position)>,
    /// A map's member may be a closure, which is called like a method.
    keys: HashSet<String>,
    /// Each variable that a closure captures while it is given to a method of that variable, and that method.
    clashes: Vec<(String, String, Position)>,
}

impl Survey {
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
            Some(ASTNode::Stmt(Stmt::Import(import, at))) => {
                self.imports
                    .push((import.1.name.to_string(), literal(&import.0), *at))
            }
            _ => {}
        }
        true
    }
}

/// The method holds the variable while it runs, so the closure cannot have it.
fn clash(subject: &Expr, member: &Expr) -> Option<(String, String, Position)> {
    let Expr::Variable(variable, _, at) = subject else {
        return None;
    };
    let is_captured = |statement: &Stmt| matches!(statement, Stmt::Share(all) if all.iter().any(|it| it.0.name == variable.1));
    let captures =
        |argument: &Expr| matches!(argument, Expr::Stmt(block) if block.iter().any(is_captured));
    match member {
        Expr::Dot(chain, ..) | Expr::Index(chain, ..) => clash(subject, &chain.lhs),
        Expr::MethodCall(call, _) if call.args.iter().any(captures) => {
            Some((variable.1.to_string(), call.name.to_string(), *at))
        }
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
    pub fn problems(&self, session: &Session, seen: &mut HashSet<Location>) -> Vec<Error> {
        let mut survey = Survey::default();
        self.ast.walk(&mut |path| survey.visit(path));
        survey
            .calls
            .sort_by_key(|call| (call.position.line(), call.position.position()));
        survey
            .calls
            .dedup_by_key(|call| (call.position, call.expression.name.clone()));
        let place = |error: Error, position| self.engine.place(error, &self.file, position);

        let mut problems = Vec::new();
        let mut libraries: HashMap<&str, Option<Signatures>> = HashMap::new();
        for (alias, name, position) in &survey.imports {
            let library = name
                .as_ref()
                .map(|name| Script::library(session, name))
                .transpose();
            let library = library
                .map_err(|error| problems.push(place(error, *position)))
                .ok()
                .flatten();
            if let Some(library) = library
                .as_ref()
                .filter(|library| seen.insert(library.location.clone()))
            {
                problems.extend(library.problems(session, seen));
            }
            libraries.insert(alias, library.map(|library| defined_in(&library.ast)));
        }
        let own = defined_in(&self.ast);
        let natives = self.engine.rhai.collect_fn_metadata(
            None,
            |it| Some((it.metadata.name.to_string(), it.metadata.num_params)),
            true,
        );
        let namespaced = |name: &str| {
            session
                .functions()
                .any(|function| function.name().ends_with(&format!("::{name}")))
        };
        let known: Signatures = natives.into_iter().chain(own.iter().cloned()).collect();

        // These only keep a closure, and a script's own method may do so too.
        let keeps = |method: &str| {
            ["push", "insert", "set"].contains(&method) || own.iter().any(|it| it.0 == method)
        };
        for (variable, method, position) in survey
            .clashes
            .iter()
            .filter(|it| !keeps(&it.1) && !survey.keys.contains(&it.1))
        {
            let error = Error::new(
                MISTAKE,
                format!("'{variable}' is used inside a closure while its {method} runs"),
            );
            problems.push(place(error.hint(super::errors::COPY_FIRST), *position));
        }
        for call in &survey.calls {
            let (name, namespace) = (
                call.expression.name.as_str(),
                call.expression.namespace.to_string(),
            );
            let count = call.expression.args.len() + usize::from(call.is_method);
            let full = if namespace.is_empty() {
                name.to_owned()
            } else {
                format!("{namespace}::{name}")
            };
            let is_syntax = !name.starts_with(char::is_alphabetic)
                || call.expression.op_token.is_some()
                || KEYWORDS.contains(&full.as_str());
            // As a method, a script's function gets the value as `this`, not as an argument.
            let is_own = own.contains(&(full.clone(), call.expression.args.len()))
                || (call.is_method && survey.keys.contains(name));
            let found = match (
                libraries.get(namespace.as_str()),
                session.functions().find(|function| function.name() == full),
            ) {
                (Some(Some(library)), _) => unknown(name, count, library, &full),
                (Some(None), _) => Vec::new(),
                _ if is_syntax || is_own => Vec::new(),
                _ if full == "exit" => vec![super::setup::no_exit()],
                (_, Some(function)) if function.arity().contains(&count) => {
                    references(session, call, seen)
                }
                (_, Some(function)) if !known.contains(&(full.clone(), count)) => {
                    function.wrong_arity(count).into_iter().collect()
                }
                _ if namespace.is_empty() && known.contains(&(full.clone(), count)) => Vec::new(),
                _ if let Some(refusal) = unsupported::function(&full) => vec![refusal],
                _ => {
                    let ours = session
                        .functions()
                        .map(|function| (function.name().to_owned(), usize::MAX));
                    let plain = known.iter().filter(|(name, _)| !namespaced(name)).cloned();
                    unknown(&full, count, &ours.chain(plain).collect(), &full)
                }
            };
            problems.extend(found.into_iter().map(|error| place(error, call.position)));
        }
        problems
    }
}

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

fn references(session: &Session, call: &Call, seen: &mut HashSet<Location>) -> Vec<Error> {
    let arguments = &call.expression.args;
    let Some(name) = arguments
        .first()
        .and_then(literal)
        .filter(|_| !call.is_method)
    else {
        return Vec::new();
    };
    let keys: Vec<&str> = match arguments.last() {
        Some(Expr::Map(entries, _)) => entries.0.iter().map(|(key, _)| key.name.as_str()).collect(),
        _ => Vec::new(),
    };
    callee_problems(session, &call.expression.name, &name, &keys, seen)
}
