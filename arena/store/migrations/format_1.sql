pragma application_id = 0x4172656E;
pragma user_version = 1;

create table seeds (
    hash text primary key,
    name text unique,               -- null for a seed that was given as a number
    value text not null,
    revealed_at text
);
create table runs (
    id integer primary key,
    name text not null,
    started_at text not null,
    finished_at text,               -- null until every result is in
    seed_hash text not null references seeds,
    modes text not null,            -- JSON, the official one first
    definition text not null,       -- JSON: the tournament, with every default filled in
    versions text not null,         -- JSON
    key text not null,              -- the same for two runs that would give the same standings
    process text not null           -- who is, or was, running it
);
create table markets (
    run integer not null references runs,
    position integer not null,
    name text not null,
    kind text not null,
    family text not null,
    steps integer not null,
    n_assets integer not null,
    episodes integer not null,
    draws integer,                  -- separate windows in its history; null if synthetic
    benchmark text not null,
    survival_threshold real not null,
    fee real not null,
    marks text not null,            -- JSON: the step of each point in a path
    notes text not null,            -- JSON
    data_hash text,
    primary key (run, position)
);
create table sources (
    digest text not null,
    path text not null,
    is_entry integer not null,
    content blob not null,
    primary key (digest, path)
);
create table agents (
    run integer not null references runs,
    position integer not null,
    name text not null,
    use text not null,
    parameters text not null,       -- JSON
    origin text not null,           -- installed, class or submission
    feedback text not null,
    oracle integer not null,
    source text,                    -- a digest in sources
    resembles text not null,        -- JSON
    primary key (run, position)
);
create table series (               -- results that runs share
    id integer primary key,
    key text not null unique        -- a hash of all that they depend on
);
create table places (
    run integer not null,
    market integer not null,
    agent integer,                  -- null for the benchmark
    mode text,                      -- null unless the agent has "market" feedback
    opponent integer,
    series integer not null references series,
    foreign key (run, market) references markets,
    foreign key (run, agent) references agents,
    foreign key (run, opponent) references agents
);
create index places_by_run on places (run, market, agent);
create table failures (
    digest text primary key,
    reason text not null,
    traceback text not null,
    output text not null
);
create table results (
    series integer not null references series,
    episode integer not null,
    status text not null,
    log_wealth real,                -- null unless the status is ok
    failed_step integer,
    failure text references failures,
    primary key (series, episode)
) without rowid;
create table paths (
    series integer not null references series,
    episode integer not null,
    growth blob not null,           -- log growth from mark to mark, as little-endian float32
    primary key (series, episode)
);
create table memos (                -- what was learnt by importing or probing an agent
    key text primary key,
    value text not null             -- JSON
);

create view episodes as
select places.run, markets.name as market, results.episode, agents.name as agent, results.status,
       results.log_wealth, best.log_wealth - results.log_wealth as regret,
       places.mode, opponents.name as opponent, results.failed_step, failures.reason
from places
join markets on (markets.run, markets.position) = (places.run, places.market)
join agents on (agents.run, agents.position) = (places.run, places.agent)
join results on results.series = places.series and results.episode < markets.episodes
join places as benchmarks
    on (benchmarks.run, benchmarks.market) = (places.run, places.market)
    and benchmarks.agent is null
left join results as best on (best.series, best.episode) = (benchmarks.series, results.episode)
left join agents as opponents on (opponents.run, opponents.position) = (places.run, places.opponent)
left join failures on failures.digest = results.failure;
