-- More types, keys and tables, in the format of cases.sql. Here "key" is the event's key,
-- without the table that a shared topic puts before it.

CREATE SCHEMA cdc;
CREATE PUBLICATION cdc_cases FOR TABLES IN SCHEMA cdc WITH (publish_via_partition_root = true);
-- @capture
SET search_path = cdc;

-- 1. An array's elements follow the mapping of their type.
CREATE TABLE lists (id int PRIMARY KEY, i bigint[], f float8[], n numeric[], m money[], ok bool[], j json[], jb jsonb[], b bytea[], z timestamptz[]);
INSERT INTO lists VALUES (1, '{9007199254740993,NULL}', '{1e-7,NaN,-Infinity}', '{1.10,NaN}', '{-1234.5,0}', '{t,f,NULL}',
  ARRAY[E'{"a":\n"q\\"", "a": 2}', 'null']::json[], ARRAY['[1.0, {}]', '"NULL"', '7']::jsonb[], ARRAY['\x00ff', '']::bytea[], '{2025-01-01 01:00+01,infinity}');
-- => {"op":"c","table":"lists","after":{"id":1,"i":[9007199254740993,null],"f":[1e-07,"NaN","-Infinity"],"n":["1.10","NaN"],"m":["-1234.50","0.00"],"ok":[true,false,null],"j":[{"a":"q\"","a":2},null],"jb":[[1.0,{}],"NULL",7],"b":["AP8=",""],"z":["2025-01-01T00:00:00Z","infinity"]}}

-- 2. Any number of dimensions, explicit bounds, and the one type whose delimiter is a semicolon.
CREATE DOMAIN frame AS box;
CREATE TABLE grids (id int PRIMARY KEY, a int[], t text[], b box[], f frame[]);
INSERT INTO grids VALUES (1, '{{1,2},{3,NULL}}', '[0:1]={"a=b","[c]"}', '{{(1,1),(0,0);(3,3),(2,2)};{NULL;(5,5),(4,4)}}', '{(1,1),(0,0);NULL}'),
  (2, '[-2:-2][5:6]={{1,2}}', '{{{{{{deep}}}}}}', '{}', NULL);
-- => {"op":"c","table":"grids","after":{"id":1,"a":[[1,2],[3,null]],"t":["a=b","[c]"],"b":[["(1,1),(0,0)","(3,3),(2,2)"],[null,"(5,5),(4,4)"]],"f":["(1,1),(0,0)",null]}}
-- => {"op":"c","table":"grids","after":{"id":2,"a":[[1,2]],"t":[[[[[["deep"]]]]]],"b":[],"f":null}}

-- 3. An array of a domain over an array of a domain, and domains over the other mapped types.
CREATE DOMAIN cents AS money;
CREATE DOMAIN prices AS cents[];
CREATE DOMAIN moment AS timestamptz;
CREATE DOMAIN flag AS bool;
CREATE DOMAIN blob AS bytea;
CREATE TABLE nested (id int PRIMARY KEY, p prices[], z moment, f flag, b blob);
INSERT INTO nested VALUES (1, '{"{1000,NULL}","{}",NULL}', '9999-12-31 23:59:59.999999Z', true, '\x41');
-- => {"op":"c","table":"nested","after":{"id":1,"p":[["1000.00",null],[],null],"z":"9999-12-31T23:59:59.999999Z","f":true,"b":"QQ=="}}

-- 4. All others are Postgres's text, also those that look like numbers or arrays. A cast to text would
--    give the address a mask.
CREATE TYPE pair AS (n int, t text);
CREATE TABLE others (id int PRIMARY KEY, u uuid, ip inet, bits bit(3), o oid, p point, v int2vector, l line, r tstzrange, mr int4multirange, c pair, cs pair[], ts tsvector, nm name, lsn pg_lsn, rc regclass);
INSERT INTO others VALUES (1, 'A0EEBC99-9C0B-4EF8-BB6D-6BB9BD380A11', '192.0.2.1', '101', 7, '(1,2)', '1 2', '{1,2,3}', '[2025-01-01 01:00+01,)', '{[1,3),[5,7)}', (1, 'a b'), ARRAY[(2, 'c d')::pair], 'b a', 'n', '0/A', 'others');
-- => {"op":"c","table":"others","after":{"id":1,"u":"a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11","ip":"192.0.2.1","bits":"101","o":"7","p":"(1,2)","v":"1 2","l":"{1,2,3}","r":"[\"2025-01-01 00:00:00+00\",)","mr":"{[1,3),[5,7)}","c":"(1,\"a b\")","cs":["(2,\"c d\")"],"ts":"'a' 'b'","nm":"n","lsn":"0/A","rc":"cdc.others"}}

-- 5. One key column is its text. Several are a JSON array in the key's order, without included columns.
CREATE TABLE by_text (k text PRIMARY KEY);
CREATE TABLE by_time (k timestamptz PRIMARY KEY);
CREATE TABLE by_many (a text, b bigint, c numeric, extra int, PRIMARY KEY (b, a, c) INCLUDE (extra));
INSERT INTO by_text VALUES ('q"é');
INSERT INTO by_time VALUES ('2025-01-01Z');
INSERT INTO by_many VALUES ('x"', 7, 1.50, 0);
-- => {"op":"c","table":"by_text","key":"q\"é","after":{"k":"q\"é"}}
-- => {"op":"c","table":"by_time","key":"2025-01-01T00:00:00Z","after":{"k":"2025-01-01T00:00:00Z"}}
-- => {"op":"c","table":"by_many","key":"[7,\"x\\\"\",\"1.50\"]","after":{"a":"x\"","b":7,"c":"1.50","extra":0}}

-- 6. Dropped and generated columns are absent, a partition's rows are its root's, and a table's heirs are
--    tables of their own.
CREATE TABLE holes (gone int, id int PRIMARY KEY, twice int GENERATED ALWAYS AS (id * 2) STORED, v text);
ALTER TABLE holes DROP gone;
CREATE TABLE tree (id int PRIMARY KEY, v text) PARTITION BY RANGE (id);
CREATE TABLE branch PARTITION OF tree DEFAULT PARTITION BY RANGE (id);
CREATE TABLE leaf (v text, id int NOT NULL);
ALTER TABLE branch ATTACH PARTITION leaf DEFAULT;
CREATE TABLE parent (id int PRIMARY KEY);
CREATE TABLE heir (more int, PRIMARY KEY (id)) INHERITS (parent);
INSERT INTO holes (id, v) VALUES (1, 'a');
INSERT INTO leaf VALUES ('b', 2);
INSERT INTO heir VALUES (3, 4);
-- => {"op":"c","table":"holes","key":"1","after":{"id":1,"v":"a"}}
-- => {"op":"c","table":"tree","key":"2","after":{"id":2,"v":"b"}}
-- => {"op":"c","table":"heir","key":"3","after":{"id":3,"more":4}}

-- @stream-only

-- 7. Under FULL the key is still the primary key, and only a change of that moves a row.
CREATE TABLE whole (id int PRIMARY KEY, v text);
ALTER TABLE whole REPLICA IDENTITY FULL;
INSERT INTO whole VALUES (1, NULL);
UPDATE whole SET v = 'a';
UPDATE whole SET id = 2;
-- => {"op":"c","table":"whole","key":"1","after":{"id":1,"v":null}}
-- => {"op":"u","table":"whole","key":"1","before":{"id":1,"v":null},"after":{"id":1,"v":"a"}}
-- => {"op":"d","table":"whole","key":"1","before":{"id":1,"v":"a"}}
-- => {"op":"c","table":"whole","key":"2","after":{"id":2,"v":"a"},"moved":true}

-- 8. A delete carries only the replica identity, so that is the key where it is not the primary key.
CREATE TABLE coded (id int PRIMARY KEY, code text NOT NULL UNIQUE);
ALTER TABLE coded REPLICA IDENTITY USING INDEX coded_code_key;
INSERT INTO coded VALUES (1, 'a');
DELETE FROM coded;
-- => {"op":"c","table":"coded","key":"a","after":{"id":1,"code":"a"}}
-- => {"op":"d","table":"coded","key":"a","before":{"code":"a"}}

-- 9. Each row has the shape and the types that its table had then.
CREATE TABLE evolving (id int PRIMARY KEY, v int);
INSERT INTO evolving VALUES (1, 1);
ALTER TABLE evolving ALTER v TYPE numeric(4,1), ADD w bool;
INSERT INTO evolving VALUES (2, 2, true);
ALTER TABLE evolving DROP v;
ALTER TABLE evolving RENAME id TO ident;
INSERT INTO evolving VALUES (3, false);
-- => {"op":"c","table":"evolving","key":"1","after":{"id":1,"v":1}}
-- => {"op":"c","table":"evolving","key":"2","after":{"id":2,"v":"2.0","w":true}}
-- => {"op":"c","table":"evolving","key":"3","after":{"ident":3,"w":false}}

-- 10. A table and its types may be gone by the time its rows are read.
BEGIN;
CREATE DOMAIN serial_no AS bigint;
CREATE DOMAIN flags AS flag[];
CREATE TYPE mood AS ENUM ('so so');
CREATE TABLE fleeting (id serial_no PRIMARY KEY, f flags, m mood, ms mood[]);
INSERT INTO fleeting VALUES (1, '{t}', 'so so', '{"so so"}');
DROP TABLE fleeting;
DROP TYPE serial_no, flags, mood;
COMMIT;
-- => {"op":"c","table":"fleeting","key":"1","after":{"id":1,"f":[true],"m":"so so","ms":["so so"]}}
