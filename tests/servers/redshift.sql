-- Makes a PostgreSQL database answer more as Redshift does. redshift.py rewrites what this cannot.
CREATE SCHEMA stand_in;
DO $$ BEGIN EXECUTE format(
  'ALTER DATABASE %1$I SET standard_conforming_strings = off; ALTER DATABASE %1$I SET escape_string_warning = off;'
  'ALTER DATABASE %1$I SET default_transaction_isolation = ''repeatable read'';'
  'ALTER DATABASE %1$I SET search_path = public, stand_in', current_database()); END $$;
SET search_path = stand_in;

-- SUPER holds JSON text and VARBYTE hexadecimal text. Neither casts to or from text by itself.
CREATE FUNCTION super_in(cstring) RETURNS super AS 'textin' LANGUAGE internal STRICT IMMUTABLE;
CREATE FUNCTION super_out(super) RETURNS cstring AS 'textout' LANGUAGE internal STRICT IMMUTABLE;
CREATE TYPE super (INPUT = super_in, OUTPUT = super_out, LIKE = text);
CREATE FUNCTION json_parse(varchar) RETURNS super RETURN $1::jsonb::text::super;
CREATE FUNCTION serialize_super(super) RETURNS varchar RETURN $1::varchar;

CREATE FUNCTION varbyte_in(cstring) RETURNS varbyte AS 'textin' LANGUAGE internal STRICT IMMUTABLE;
CREATE FUNCTION varbyte_out(varbyte) RETURNS cstring AS 'textout' LANGUAGE internal STRICT IMMUTABLE;
CREATE TYPE varbyte (
  INPUT = varbyte_in, OUTPUT = varbyte_out, TYPMOD_IN = varchartypmodin, TYPMOD_OUT = varchartypmodout, LIKE = text
);
CREATE FUNCTION same(varbyte, varbyte) RETURNS boolean RETURN $1::text = $2::text;
CREATE OPERATOR = (FUNCTION = same, LEFTARG = varbyte, RIGHTARG = varbyte);

-- Trailing spaces do not count.
CREATE FUNCTION same(varchar, varchar) RETURNS boolean IMMUTABLE RETURN rtrim($1) = rtrim($2);
CREATE OPERATOR = (FUNCTION = same, LEFTARG = varchar, RIGHTARG = varchar);

CREATE FUNCTION fnv_hash(anyelement, bigint DEFAULT 0) RETURNS bigint SET timezone = 'UTC'
  AS 'SELECT hashtextextended($1::text, $2)' LANGUAGE sql;

CREATE FUNCTION refuse(message text, state text DEFAULT '0A000') RETURNS void LANGUAGE plpgsql
  AS $$ BEGIN RAISE USING MESSAGE = message, ERRCODE = state; END $$;

-- Keys are recorded, and not enforced.
CREATE FUNCTION unenforce() RETURNS event_trigger SECURITY DEFINER LANGUAGE plpgsql AS $$ BEGIN
  UPDATE pg_index SET indisunique = false WHERE indexrelid IN (SELECT objid FROM pg_event_trigger_ddl_commands());
END $$;
CREATE EVENT TRIGGER unenforce ON ddl_command_end EXECUTE FUNCTION unenforce();

-- COPY pairs Parquet's columns with the table's by position, converts none, and counts text in bytes.
CREATE FUNCTION check_copy(target regclass, types text[], bytes int[]) RETURNS void LANGUAGE plpgsql AS $$
DECLARE held text[]; room int[];
BEGIN
  SELECT array_agg(CASE typname WHEN 'numeric' THEN format_type(atttypid, atttypmod) WHEN 'bpchar' THEN 'varchar'
                   ELSE typname::text END ORDER BY attnum), array_agg(atttypmod - 4 ORDER BY attnum)
  INTO held, room FROM pg_attribute JOIN pg_type ON pg_type.oid = atttypid
  WHERE attrelid = target AND attnum > 0 AND NOT attisdropped;
  IF held <> types THEN
    PERFORM stand_in.refuse(format('Spectrum Scan Error: incompatible Parquet schema %s for %s', types, held), 'XX000');
  ELSIF EXISTS (SELECT FROM unnest(bytes, room) AS c (needed, given) WHERE needed > 0 AND needed > given) THEN
    PERFORM stand_in.refuse('Spectrum Scan Error: the data is longer than the column', 'XX000');
  END IF;
END $$;

-- A late-binding view, marked here as a security barrier, has no columns in the catalog.
CREATE VIEW bound_attribute AS SELECT attrelid, attnum, attname, atttypid, atttypmod, attnotnull, attisdropped
  FROM pg_attribute JOIN pg_class ON pg_class.oid = attrelid WHERE reloptions IS DISTINCT FROM '{security_barrier=true}';
GRANT SELECT ON bound_attribute TO PUBLIC;
GRANT USAGE ON SCHEMA stand_in TO PUBLIC;
