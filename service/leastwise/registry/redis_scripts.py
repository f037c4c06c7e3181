"""The Redis store's keys and Lua scripts. A script runs whole, so nobody sees half a change."""

from leastwise.registry.store import MOST_MOVES

_NAMES = ("documents", "listings", "order", "aliases", "facts", "receipts", "receipt_keys")
# `job_keys` has the job of each Idempotency-Key, and `keys_of_jobs` the way back.
_NAMES_OF_JOBS = ("job_states", "job_outcomes", "job_times", "job_keys", "keys_of_jobs")
KEYS = {name: f"leastwise:{name}" for name in (*_NAMES, "histories", *_NAMES_OF_JOBS)}
ANY_MODEL = "*"
PRELUDE = f"""
local {", ".join(KEYS)} = unpack(KEYS)
local function now()
    local time = redis.call('TIME')
    return time[1] + time[2] / 1e6
end
local function has_moved(alias, only_from)
    return only_from ~= '{ANY_MODEL}' and (redis.call('HGET', aliases, alias) or '') ~= only_from
end
local function point_alias(alias, id, back)
    local named = redis.call('HGET', aliases, alias)
    if named ~= id then
        local moves = cjson.decode(named and redis.call('HGET', histories, alias) or '[]')
        if named and (#moves == 0 or moves[1][1] ~= named) then
            table.insert(moves, 1, {{named}})
        end
        table.insert(moves, 1, {{id, now(), back}})
        while #moves > {MOST_MOVES} do table.remove(moves) end
        redis.call('HSET', histories, alias, cjson.encode(moves))
        redis.call('HSET', aliases, alias, id)
    end
    redis.call('HINCRBY', facts, 'revision', 1)
end
local function is_live(job)
    return redis.call('HEXISTS', job_states, job) > redis.call('HEXISTS', job_outcomes, job)
end
local function write_job(place, job, value)
    redis.call('HSET', place, job, value)
    redis.call('ZADD', job_times, now(), job)
end
"""
PUT = """
local id, document, listing, most_bytes, alias, only_from, key, receipt, job, outcome = unpack(ARGV)
if redis.call('HEXISTS', listings, id) == 1 then return 'stored' end
if job ~= '' and not is_live(job) then return 'job ended' end
local earlier = key ~= '' and redis.call('HGET', receipts, key)
if earlier then return {earlier} end
if has_moved(alias, only_from) then return 'alias moved' end
local size = #document + #receipt
if (redis.call('HGET', facts, 'bytes') or 0) + size > tonumber(most_bytes) then return 'full' end
redis.call('HSET', documents, id, document)
redis.call('HSET', listings, id, listing)
redis.call('ZADD', order, redis.call('HINCRBY', facts, 'serial', 1), id)
redis.call('HINCRBY', facts, 'bytes', size)
if key ~= '' then
    redis.call('HSET', receipts, key, receipt)
    redis.call('HSET', receipt_keys, id, key)
end
if alias ~= '' then point_alias(alias, id, false) end
if job ~= '' then write_job(job_outcomes, job, outcome) end
return 'stored'
"""
DELETE = """
local all, names = redis.call('HGETALL', aliases), {}
for i = 1, #all, 2 do if all[i + 1] == ARGV[1] then table.insert(names, all[i]) end end
if #names > 0 then return names end
local size = redis.call('HSTRLEN', documents, ARGV[1])
if redis.call('HDEL', documents, ARGV[1]) == 0 then return 0 end
redis.call('HDEL', listings, ARGV[1])
redis.call('ZREM', order, ARGV[1])
local key = redis.call('HGET', receipt_keys, ARGV[1])
if key then
    size = size + redis.call('HSTRLEN', receipts, key)
    redis.call('HDEL', receipts, key)
    redis.call('HDEL', receipt_keys, ARGV[1])
end
redis.call('HINCRBY', facts, 'bytes', -size)
return redis.call('HINCRBY', facts, 'revision', 1)
"""
PAGE = """
local found = redis.call('ZREVRANGEBYSCORE', order, ARGV[1], 0, 'WITHSCORES', 'LIMIT', 0, ARGV[2])
for i = 1, #found, 2 do found[i] = redis.call('HGET', listings, found[i]) end
return found
"""
# As JSON, since the client would parse each name and id in Python.
ALL_ALIASES = "return cjson.encode(redis.call('HGETALL', aliases))"
HISTORY = "return {redis.call('HGET', aliases, ARGV[1]), redis.call('HGET', histories, ARGV[1])}"
SET_ALIAS = """
local alias, id, only_from, back = unpack(ARGV)
if redis.call('HEXISTS', listings, id) == 0 then return 'no model' end
if has_moved(alias, only_from) then return 'alias moved' end
point_alias(alias, id, back == '1')
"""
DELETE_ALIAS = """
if redis.call('HDEL', aliases, ARGV[1]) == 0 then return 0 end
redis.call('HDEL', histories, ARGV[1])
return redis.call('HINCRBY', facts, 'revision', 1)
"""

ADD_JOB = """
local job, state, key, former = unpack(ARGV)
if key ~= '' then
    local holder = redis.call('HGET', job_keys, key)
    if holder and holder ~= former then return holder end
    redis.call('HSET', job_keys, key, job)
    redis.call('HSET', keys_of_jobs, job, key)
    redis.call('HDEL', keys_of_jobs, former)
end
write_job(job_states, job, state)
return job
"""
GET_JOB = """
local job = ARGV[1]
local time = redis.call('ZSCORE', job_times, job)
return time and {
    redis.call('HGET', job_states, job), redis.call('HGET', job_outcomes, job),
    tostring(now() - time)
}
"""
RENEW_JOBS = """
local ended = {}
for i = 1, #ARGV, 2 do
    local job = ARGV[i]
    if is_live(job) then write_job(job_states, job, ARGV[i + 1]) else table.insert(ended, job) end
end
return ended
"""
END_JOB = "if is_live(ARGV[1]) then write_job(job_outcomes, ARGV[1], ARGV[2]) end"
NEWEST_JOBS = """
local found, jobs, time = redis.call('ZREVRANGE', job_times, 0, -1, 'WITHSCORES'), {}, now()
for i = 1, #found, 2 do
    local size = redis.call('HSTRLEN', job_outcomes, found[i])
    table.insert(jobs, {found[i], time - found[i + 1], size})
end
return cjson.encode(jobs)
"""
REMOVE_JOBS = """
for _, job in ipairs(ARGV) do
    redis.call('HDEL', job_keys, redis.call('HGET', keys_of_jobs, job) or '')
    for _, place in ipairs({job_states, job_outcomes, keys_of_jobs}) do
        redis.call('HDEL', place, job)
    end
    redis.call('ZREM', job_times, job)
end
"""
