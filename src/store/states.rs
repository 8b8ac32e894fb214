//! The only writer of states. Each change is judged by the lifecycle, in the transaction that records it.

use rusqlite::{Connection, params};

use super::format::{StoredState, StoredTask};
use super::journal::{Store, Transaction, json, now_ms, parse, unreadable};
use super::records::Request;
use super::sessions::name_session;
use crate::model::{EventKind, Id, Result, Status};
use crate::policy::lifecycle::{
    Amendment, Command, Concerned, PlanState, PlanStep, PlanTransition, Refusal, TaskState, Transition, Version,
};

type Judged<T> = rusqlite::Result<Result<T, Refusal>>;

impl Store {
    pub async fn task(&self, id: &Id) -> Result<TaskState> {
        let id = id.clone();
        self.with(move |connection| read_task(connection, &id)).await
    }

    pub async fn tasks_of(&self, job: &Id) -> Result<Vec<TaskState>> {
        let job = job.clone();
        self.with(move |connection| read_tasks(connection, &job)).await
    }

    /// With those that were removed from the plan.
    pub async fn all_tasks_of(&self, job: &Id) -> Result<Vec<TaskState>> {
        let job = job.clone();
        self.with(move |connection| read_all_tasks(connection, &job)).await
    }

    pub async fn plan(&self, id: &Id) -> Result<PlanState> {
        let id = id.clone();
        self.with(move |connection| read_plan(connection, &id)).await
    }

    /// Records a lone task, or a plan with its tasks.
    pub async fn create(
        &self,
        job: &Id,
        checkout: &str,
        request: &Request,
        plan: Option<PlanState>,
        tasks: Vec<TaskState>,
    ) -> Result<()> {
        let (job, checkout, request) = (job.clone(), checkout.to_owned(), json(request));
        self.write(move |transaction| {
            transaction.add_job(&job, &checkout, &request)?;
            if let Some(plan) = plan {
                let sql = "INSERT INTO work VALUES (?1, ?1, 'plan', NULL, '', '', '')";
                transaction.sql.execute(sql, [job.as_str()])?;
                transaction.put_plan(&plan)?;
            }
            tasks.into_iter().try_for_each(|task| transaction.add_task(&job, task))
        })
        .await
    }

    /// Records a lone task together with the conversation that it inherits.
    pub async fn create_fork(
        &self,
        checkout: &str,
        request: &Request,
        task: TaskState,
        note: EventKind,
        history: Vec<EventKind>,
    ) -> Result<()> {
        let (checkout, request) = (checkout.to_owned(), json(request));
        self.write(move |transaction| {
            let (id, conversation) = (task.id().clone(), task.progress().conversation.clone());
            transaction.add_job(&id, &checkout, &request)?;
            transaction.add_task(&id, task)?;
            transaction.record(&id, None, note)?;
            history.into_iter().try_for_each(|event| transaction.record(&id, conversation.as_deref(), event))
        })
        .await
    }

    /// Gives a plan another request and new tasks, and changes those that it has.
    pub async fn revise(
        &self,
        plan: &Id,
        request: &Request,
        steps: Vec<(Version, Transition)>,
        new: Vec<TaskState>,
    ) -> Result<()> {
        let (plan, request) = (plan.clone(), json(request));
        let revised = self.try_write(move |transaction| {
            transaction.put_request(&plan, &request)?;
            for (version, transition) in steps {
                if let Err(refusal) = transaction.step_task(&version, transition)? {
                    return Ok(Err(refusal));
                }
            }
            new.into_iter().try_for_each(|task| transaction.add_task(&plan, task)).map(Ok)
        });
        revised.await?.map_err(Refusal::failure)
    }

    pub async fn transition(&self, version: Version, transition: Transition) -> Result<Result<TaskState, Refusal>> {
        self.transition_with(version, transition, None, Vec::new()).await
    }

    /// Several steps of a task in one write, for the holder of its job's lock.
    pub async fn transitions(&self, id: &Id, transitions: Vec<Transition>) -> Result<()> {
        let id = id.clone();
        let stepped = self.try_write(move |transaction| {
            for transition in transitions {
                let version = read_task(&transaction.sql, &id)?.version();
                if let Err(refusal) = transaction.step_task(&version, transition)? {
                    return Ok(Err(refusal));
                }
            }
            Ok(Ok(()))
        });
        stepped.await?.map_err(Refusal::failure)
    }

    /// Adds `events` in the same write, perhaps as part of a conversation.
    pub async fn transition_with(
        &self,
        version: Version,
        transition: Transition,
        conversation: Option<String>,
        events: Vec<EventKind>,
    ) -> Result<Result<TaskState, Refusal>> {
        self.try_write(move |transaction| {
            let stepped = transaction.step_task(&version, transition)?;
            events.into_iter().try_for_each(|event| transaction.record(&version.id, conversation.as_deref(), event))?;
            Ok(stepped)
        })
        .await
    }

    pub async fn plan_transition(
        &self,
        version: Version,
        transition: PlanTransition,
    ) -> Result<Result<PlanState, Refusal>> {
        self.try_write(move |transaction| transaction.step_plan(&version, transition)).await
    }

    /// Several steps of a plan in one write, and with them its request, which has its base too.
    pub async fn replan(&self, plan: &Id, request: &Request, transitions: Vec<PlanTransition>) -> Result<()> {
        let (plan, request) = (plan.clone(), json(request));
        let stepped = self.try_write(move |transaction| {
            transaction.put_request(&plan, &request)?;
            for transition in transitions {
                let version = read_plan(&transaction.sql, &plan)?.version();
                if let Err(refusal) = transaction.step_plan(&version, transition)? {
                    return Ok(Err(refusal));
                }
            }
            Ok(Ok(()))
        });
        stepped.await?.map_err(Refusal::failure)
    }
}

impl Transaction<'_> {
    pub fn obey(&mut self, id: &Id, command: Command) -> Judged<()> {
        if !id.is_plan() {
            return Ok(self.put_task_step(read_task(&self.sql, id)?.obey(command))?.map(drop));
        }
        let tasks = if matches!(command, Command::Warn(_) | Command::Retract(_)) {
            Vec::new()
        } else {
            read_tasks(&self.sql, id)?
        };
        Ok(self.put_step(read_plan(&self.sql, id)?.obey(command, tasks))?.map(drop))
    }

    fn step_plan(&mut self, version: &Version, transition: PlanTransition) -> Judged<PlanState> {
        let plan = read_plan(&self.sql, &version.id)?;
        let tasks = match plan.concerned_by(&transition) {
            Concerned::All => read_tasks(&self.sql, &version.id)?,
            Concerned::These(ids) => ids.iter().map(|id| read_task(&self.sql, id)).collect::<Result<_, _>>()?,
        };
        self.put_step(plan.step(version.number, transition, tasks))
    }

    fn put_request(&self, job: &Id, request: &str) -> rusqlite::Result<usize> {
        self.sql.execute("UPDATE jobs SET request = ? WHERE id = ?", [request, job.as_str()])
    }

    fn step_task(&mut self, version: &Version, transition: Transition) -> Judged<TaskState> {
        let redefines = matches!(
            transition,
            Transition::Redefine(_) | Transition::InheritCheck(_) | Transition::Amend(Amendment::Reword { .. })
        );
        let stepped = self.put_task_step(read_task(&self.sql, &version.id)?.step(version.number, transition))?;
        if let Some(task) = stepped.as_ref().ok().filter(|_| redefines) {
            self.sql.execute("UPDATE work SET task = ? WHERE id = ?", [&json(task.task()), task.id().as_str()])?;
        }
        Ok(stepped)
    }

    fn put_task_step(&mut self, step: Result<(TaskState, Vec<EventKind>), Refusal>) -> Judged<TaskState> {
        let Ok((task, events)) = step else { return Ok(step.map(|(task, _)| task)) };
        self.put_task(&task)?;
        events.into_iter().try_for_each(|event| self.record(task.id(), None, event))?;
        Ok(Ok(task))
    }

    fn put_step(&mut self, step: Result<PlanStep, Refusal>) -> Judged<PlanState> {
        let Ok(PlanStep { plan, tasks, events }) = step else { return Ok(step.map(|step| step.plan)) };
        self.put_plan(&plan)?;
        for task in tasks {
            if self.put_task(&task)? == 0 {
                self.add_task(&plan.version().id, task)?;
            }
        }
        events.into_iter().try_for_each(|(id, event)| self.record(&id, None, event))?;
        Ok(Ok(plan))
    }

    fn add_job(&self, job: &Id, checkout: &str, request: &str) -> rusqlite::Result<usize> {
        let sql = "INSERT INTO jobs (id, repo, request, created_ms) VALUES (?, ?, ?, ?)";
        self.sql.execute(sql, params![job.as_str(), checkout, request, now_ms()])
    }

    fn add_task(&self, job: &Id, mut task: TaskState) -> rusqlite::Result<()> {
        if let Some(name) = task.task().session.clone().filter(|name| task.session() == Some(name)) {
            task = task.in_session(name_session(&self.sql, job, &name)?);
        }
        let sql = "INSERT INTO work VALUES (?, ?, ?, ?, '', '', '')";
        let values = params![task.id().as_str(), job.as_str(), task.task().name, json(task.task())];
        self.sql.prepare_cached(sql)?.execute(values)?;
        self.put_task(&task).map(drop)
    }

    fn put_task(&self, task: &TaskState) -> rusqlite::Result<usize> {
        self.put(task.id(), task.status(), task.is_open(), &json(&task.clone().outcome()), &json(task))
    }

    fn put_plan(&self, plan: &PlanState) -> rusqlite::Result<usize> {
        let StoredState { outcome, progress } = StoredState::of_plan(plan);
        self.put(&plan.version().id, plan.status(), plan.is_open(), &json(&outcome), &json(&progress))
    }

    fn put(&self, id: &Id, status: Status, is_open: bool, outcome: &str, progress: &str) -> rusqlite::Result<usize> {
        let status = if is_open && status.is_finished() { "stopping" } else { status.as_str() };
        let sql = "UPDATE work SET status = ?, outcome = ?, progress = ? WHERE id = ?";
        self.sql.prepare_cached(sql)?.execute([status, outcome, progress, id])
    }
}

pub(super) fn read_task(connection: &Connection, id: &Id) -> rusqlite::Result<TaskState> {
    connection
        .prepare_cached("SELECT outcome, progress, task FROM work WHERE id = ?")?
        .query_row([id.as_str()], task_in)
}

fn read_tasks(connection: &Connection, job: &Id) -> rusqlite::Result<Vec<TaskState>> {
    Ok(read_all_tasks(connection, job)?.into_iter().filter(|task| !task.is_removed()).collect())
}

pub(super) fn read_all_tasks(connection: &Connection, job: &Id) -> rusqlite::Result<Vec<TaskState>> {
    let sql = "SELECT outcome, progress, task FROM work WHERE job_id = ? AND task IS NOT NULL ORDER BY rowid";
    connection.prepare_cached(sql)?.query_map([job.as_str()], task_in)?.collect()
}

pub(super) fn read_plan(connection: &Connection, id: &Id) -> rusqlite::Result<PlanState> {
    let sql = "SELECT outcome, progress, request ->> 'check' FROM work JOIN jobs USING (id) WHERE id = ?";
    connection
        .prepare_cached(sql)?
        .query_row([id.as_str()], |row| Ok(state_in(row)?.into_plan().map_err(unreadable)?.guarded_by(row.get(2)?)))
}

fn task_in(row: &rusqlite::Row<'_>) -> rusqlite::Result<TaskState> {
    // Each of a worker's steps comes by here, and a row of this version needs no translating.
    if let (Ok(state), Ok(task)) = (parse::<TaskState>(row, 1), parse(row, 2)) {
        return Ok(state.with_task(task));
    }
    StoredTask { state: state_in(row)?, task: parse(row, 2)? }.read().map_err(unreadable)
}

fn state_in(row: &rusqlite::Row<'_>) -> rusqlite::Result<StoredState> {
    Ok(StoredState { outcome: parse(row, 0)?, progress: parse(row, 1)? })
}
