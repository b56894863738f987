//! Makes a Rhai engine fit for plans: strict, bounded, interruptible, and with our functions.

use std::any::TypeId;
use std::collections::BTreeMap;
use std::sync::Arc;

use rhai::module_resolvers::ModuleResolver;
use rhai::{
    Dynamic, EvalAltResult, FuncRegistration, GlobalRuntimeState, ImmutableString, Module,
    NativeCallContext, OptimizationLevel, Position, RhaiFunc, Scope, Shared, Token,
};

use super::block::RhaiBlock;
use super::convert::{register_types, to_dynamic, to_value};
use super::errors::{from_rhai, raise};
use super::{Engine, Script};
use crate::base::error::Error;
use crate::engine::plan::context::{Block, MISTAKE};
use crate::engine::plan::functions::Function;
use crate::engine::plan::{Context, Session};

type Outcome<T = Dynamic> = Result<T, Box<EvalAltResult>>;

/// Rhai reserves these words, but runbooks need them as keys and names.
const FREED: [&str; 5] = ["package", "match", "default", "module", "debug"];

pub fn engine(session: &Session) -> rhai::Engine {
    let mut engine = rhai::Engine::new();
    // The optimiser would run natives at compile time, and hide dead branches from the checks.
    engine.set_optimization_level(OptimizationLevel::None);
    engine
        .set_strict_variables(true)
        .set_fail_on_invalid_map_property(true);
    // The defaults differ between debug and release builds.
    engine.set_max_expr_depths(128, 128);
    engine.disable_symbol("eval").set_module_resolver(Libraries);
    #[allow(deprecated, reason = "Rhai marks its volatile API this way")]
    engine.on_parse_token(|token, _, _| match token {
        Token::Reserved(word) if FREED.contains(&word.as_str()) => Token::Identifier(word),
        other => other,
    });
    engine.on_progress(|operations| {
        let must_stop = operations % 64 == 0 && super::is_cancelled();
        must_stop.then_some(Dynamic::UNIT)
    });
    let executor = session.executor.clone();
    engine.on_print(move |text| executor.say(text, false));
    engine.on_debug(|text, _, _| log::debug!("{text}"));
    register_types(&mut engine);
    super::size::limit(&mut engine);
    register_functions(&mut engine, session);
    // The built-in would end the plan as a success, past any `catch`.
    let no_exit = || -> Outcome<()> { Err(raise(no_exit())) };
    engine
        .register_fn("exit", no_exit)
        .register_fn("exit", move |_: Dynamic| no_exit());
    engine
}

/// Registers the functions that plans call, each in the module of its namespace.
fn register_functions(engine: &mut rhai::Engine, session: &Session) {
    let mut modules: BTreeMap<&str, Module> = BTreeMap::new();
    for function in session.functions() {
        let (namespace, name) = function.parts();
        for count in function.arity() {
            let types = vec![TypeId::of::<Dynamic>(); count];
            define(modules.entry(namespace).or_default(), name, types, function);
        }
        // A built-in of the same name wins unless it is replaced type for type.
        let replaced = match function.name() {
            "ctrl::sleep" => vec![TypeId::of::<i64>(), TypeId::of::<f64>()],
            "to_json" => vec![TypeId::of::<rhai::Map>()],
            _ => Vec::new(),
        };
        for kind in replaced {
            define(modules.entry("").or_default(), name, vec![kind], function);
        }
    }
    modules.entry("").or_default().set_iter_result(
        TypeId::of::<ImmutableString>(),
        |text: Dynamic| match super::items_of(&text.to_string()) {
            Ok(items) => Box::new(items.into_iter().map(Ok)),
            Err(error) => Box::new(std::iter::once(Err(raise(error)))),
        },
    );
    for (namespace, module) in modules {
        match namespace {
            "" => engine.register_global_module(module.into()),
            name => engine.register_static_module(name, module.into()),
        };
    }
}

pub fn no_exit() -> Error {
    Error::new(MISTAKE, "a plan cannot call exit").hint("use `return`, or fail_plan(message)")
}

fn context_of(tag: Option<&Dynamic>) -> Outcome<Context> {
    tag.and_then(|tag| tag.clone().try_cast())
        .ok_or_else(|| raise(Error::new(MISTAKE, "no plan is running")))
}

/// Calls one of our functions on behalf of a script.
fn call_function(
    function: &'static Function,
    call: Option<NativeCallContext>,
    arguments: &mut [&mut Dynamic],
) -> Outcome {
    let context = context_of(call.as_ref().and_then(NativeCallContext::tag))?;
    let Some(call) = call else {
        return Ok(Dynamic::UNIT);
    };
    let engine = Engine::of(&context.session);
    let block = |pointer| -> Arc<dyn Block> {
        Arc::new(RhaiBlock {
            engine: engine.clone(),
            global: call.global_runtime_state().clone(),
            pointer,
            detached: false,
        })
    };
    // The place goes into the error itself, so that it survives being caught and raised again.
    let failed = |error: Error| {
        let file = call.global_runtime_state().source().unwrap_or_default();
        raise(engine.place(error, file, call.call_position()))
    };
    let mut values = Vec::new();
    for argument in arguments.iter() {
        values.push(to_value(argument, Some(&block)).map_err(failed)?);
    }
    let value = function.call(&context, values).map_err(failed)?;
    Ok(to_dynamic(value))
}

fn define(module: &mut Module, name: &str, types: Vec<TypeId>, function: &'static Function) {
    let native = move |call: Option<NativeCallContext>, arguments: &mut [&mut Dynamic]| {
        call_function(function, call, arguments)
    };
    let native = RhaiFunc::Pure {
        func: Shared::new(native),
        has_context: true,
        is_pure: true,
        is_volatile: true,
    };
    FuncRegistration::new(name)
        .with_comments([format!("/// {}", function.doc)])
        .set_into_module_raw(module, types, native);
}

/// `import "module::name"` finds `.rhai` files as plans are found, and nothing else on the disk.
struct Libraries;

impl ModuleResolver for Libraries {
    fn resolve(
        &self,
        _: &rhai::Engine,
        _: Option<&str>,
        path: &str,
        position: Position,
    ) -> Outcome<Shared<Module>> {
        Err(EvalAltResult::ErrorModuleNotFound(path.to_owned(), position).into())
    }

    fn resolve_raw(
        &self,
        rhai: &rhai::Engine,
        global: &mut GlobalRuntimeState,
        _: &mut Scope,
        path: &str,
        position: Position,
    ) -> Outcome<Shared<Module>> {
        let context = context_of(Some(&global.tag))?;
        let engine = Engine::of(&context.session);
        let importer = global.source().unwrap_or_default().to_owned();
        let failed = |error: Error| raise(engine.place(error, &importer, position));
        let script = Script::library(&context.session, path).map_err(failed)?;
        // An import counts as one level of depth, which ends a loop of imports.
        global.tag = Dynamic::from(context.deeper().map_err(failed)?);
        let module = Module::eval_ast_as_new_raw(rhai, &mut Scope::new(), global, &script.ast);
        global.tag = Dynamic::from(context.clone());
        module
            .map(Shared::new)
            .map_err(|failure| failed(from_rhai(&engine, *failure, &script.file)))
    }
}
