pragma user_version = 2;

alter table runs add scoring text not null default 'share';
alter table runs add rank_by text not null default 'score';
alter table runs add role text not null default 'ordinary';
update runs set role = case
    when seeds.name is not null
        and (json_extract(definition, '$.seed') is null or started_at > seeds.revealed_at)
        then 'unofficial'
    when runs.name = 'final' then iif(seeds.name is null, 'unofficial', 'final')
    else 'ordinary' end
from seeds where seeds.hash = runs.seed_hash and json_valid(definition);

create table market_data (          -- what a market reads besides its settings, such as returns
    digest text primary key,
    content blob not null
);
alter table markets add data text references market_data;
alter table markets add is_public integer not null default 0;
alter table markets add periods_per_year real not null default 252;
alter table markets add rules text not null default '{}';
alter table markets add buy_and_hold text not null default 'null';
alter table markets add reinvestment_rate real not null default 0;

alter table results add annual_return real;
alter table results add volatility real;
alter table results add sharpe real;
alter table results add max_drawdown real;
alter table results add turnover real;
alter table results add costs real;
alter table results add uniform_log_wealth real;
create table recordings (           -- a submission's weights, or a free-for-all's prices
    series integer not null references series,
    episode integer not null,
    content blob not null,
    primary key (series, episode)
);

alter table agents add similarities text not null default '[]';
alter table agents add initial_wealth real not null default 1;

alter table places add reference text;
update places set reference = 'benchmark' where agent is null;

alter table failures add code text not null default 'unknown';
alter table failures add exception_type text;
alter table failures add file text;
alter table failures add line integer;

drop view episodes;
create view episodes as
select places.run, markets.name as market, results.episode, agents.name as agent, results.status,
       results.log_wealth, best.log_wealth - results.log_wealth as regret,
       places.mode, opponents.name as opponent, results.failed_step, failures.reason,
       results.annual_return, results.volatility, results.sharpe, results.max_drawdown,
       results.turnover, results.costs
from places
join markets on (markets.run, markets.position) = (places.run, places.market)
join agents on (agents.run, agents.position) = (places.run, places.agent)
join results on results.series = places.series and results.episode < markets.episodes
join places as benchmarks
    on (benchmarks.run, benchmarks.market) = (places.run, places.market)
    and benchmarks.agent is null and benchmarks.reference = 'benchmark'
left join results as best on (best.series, best.episode) = (benchmarks.series, results.episode)
left join agents as opponents on (opponents.run, opponents.position) = (places.run, places.opponent)
left join failures on failures.digest = results.failure
where places.mode is not null or markets.reinvestment_rate = 0;

create table participants (
    id text primary key,
    position integer,               -- in the roster; null once the row has been removed from it
    name text not null,
    alias text,                     -- from the roster
    generated_alias text not null unique,
    columns text not null           -- JSON: the roster's other columns
);
create table versions (
    id integer primary key,
    participant text not null references participants,
    number integer not null,
    received_at text not null,      -- ISO 8601, in UTC
    origin text not null,           -- import or upload
    file_name text not null,
    digest text not null,           -- in sources
    entry text not null,
    is_marked_late integer not null,
    status text not null,           -- pending, valid or rejected
    reason text,
    log text not null,
    intake_error text,              -- part of the digest
    unique (participant, number)
);
create table imports (              -- a hash of each imported export
    digest text primary key
);
create table actions (
    id integer primary key,
    recorded_at text not null,
    actor text not null,            -- author or organizer
    kind text not null,
    participant text not null references participants,
    version_number integer,
    reason text
);
create table run_versions (
    run integer not null,
    agent integer not null,
    version integer not null references versions,
    primary key (run, agent),
    foreign key (run, agent) references agents
);

create table seasons (
    name text primary key,          -- the tournament's
    rules text not null,            -- JSON, fixed by the first update
    seed_hash text not null references seeds,
    period_count integer not null,
    settings text not null,         -- JSON, from the latest update
    notes text not null,            -- JSON
    updated_at text not null,
    prices blob not null            -- the returns that were scored, after their warm-up
);
create table season_accounts (
    season text not null references seasons,
    account text not null,          -- participant:ID or agent:NAME
    holdings text not null,         -- JSON: the weights after the last period, or null
    primary key (season, account)
);
create table season_segments (      -- periods from start to before stop, under one version
    season text not null,
    account text not null,
    start integer not null,
    stop integer not null,
    version integer references versions,
    baseline text,                  -- JSON: an [[agents]] table
    is_excluded integer not null,
    initial_holdings text not null, -- JSON
    failure text,                   -- JSON
    primary key (season, account, start),
    foreign key (season, account) references season_accounts
);
create table season_periods (       -- rows are only ever added
    season text not null,
    account text not null,
    period integer not null,
    growth real not null,
    turnover real not null,
    costs real not null,
    primary key (season, account, period),
    foreign key (season, account) references season_accounts
) without rowid;

create table tokens (
    participant text primary key references participants on delete cascade,
    hash text not null unique       -- SHA-256
);
create table jobs (                 -- the server's queue: one row per version
    version integer primary key references versions,
    state text not null default 'queued',  -- queued, running or finished
    lease text,                     -- the worker that is running it
    leased_at real not null default 0,
    available_at real not null default 0,
    fault_count integer not null default 0,
    preemption_count integer not null default 0,
    progress real not null default 0,
    log text not null default '[]', -- JSON: pairs of Unix time and text
    feedback text                   -- JSON
);
create index jobs_by_state on jobs (state);
create table documents (            -- what the server publishes
    name text primary key,
    key text not null,              -- changes with the content
    html text not null,
    json blob not null,
    snapshot_at real not null       -- when its inputs were read
);
