//! The reader of SQL, through the two tables of XXL-JOB.

use quorate_api::document::Diagnostic;
use quorate_import::{Imported, xxl};

use crate::{at_lines, data, in_zone, same_as_saved};

const COLUMNS: &str = "id, job_group, job_desc, schedule_type, executor_route_strategy, executor_handler, trigger_status, executor_param";
const STORED: &str = r"D:\new 'a'";

/// A script that has `before` on line 1, and on line 3 a job with this parameter.
fn script(before: &str, param: &str) -> String {
    format!(
        "{before}\nINSERT INTO xxl_job_group (id, app_name) VALUES (1, 'app');\n\
         INSERT INTO xxl_job_info ({COLUMNS}) VALUES (1, 1, 'a', 'NONE', 'FIRST', 'h', 0, {param});\n"
    )
}

fn import(text: &str) -> Result<Imported, Diagnostic> {
    xxl::import(text, &in_zone("UTC"))
}

#[track_caller]
fn param(imported: &Imported) -> &str {
    assert_eq!((imported.jobs.len(), &imported.errors[..]), (1, &[][..]));
    let handler = imported.jobs[0].handler.as_ref().unwrap();
    handler.param.as_deref().unwrap()
}

fn is_dialect_doubted(imported: &Imported) -> bool {
    let mut remarks = imported.remarks.iter();
    remarks.any(|remark| remark.message.contains("which database"))
}

#[test]
fn each_tools_way_to_write_a_text_gives_the_same_one() {
    let postgresql = "SET standard_conforming_strings = on;";
    let function = "CREATE FUNCTION f() AS $f$ -- it's\nINSERT INTO xxl_job_info VALUES (1); $f$;";
    for (before, literal) in [
        ("/*!40101 SET NAMES utf8mb4 */;", r"'D:\\new \'a\''"),
        ("# it's MySQL's", r#""D:\\new 'a'""#),
        ("DROP TABLE `t`;", r"_utf8mb4'D:\\new ''a'''"),
        ("DROP TABLE `t`;", "0x443A5C6E657720276127"),
        (postgresql, r"'D:\new ''a'''::character varying"),
        (postgresql, r"$$D:\new 'a'$$"),
        (&format!("{postgresql} {function}"), r"'D:\new ''a'''"),
        ("", r"E'D:\\new \'a\''"),
        (r#"DROP TABLE IF EXISTS "public"."t";"#, r"'D:\new ''a'''"),
        ("CREATE TABLE t (a VARCHAR2(9));", r"'D:\new ''a'''"),
        (
            "COPY public.notes (a) FROM stdin;\nit's /*\n\\.",
            r"'D:\new ''a'''",
        ),
    ] {
        let imported = import(&script(before, literal)).unwrap();
        assert_eq!(param(&imported), STORED, "{before} {literal}");
        assert!(!is_dialect_doubted(&imported), "{before} {literal}");
    }
}

#[test]
fn statements_need_no_semicolons() {
    let text = script("", r"N'D:\new ''a'''").replace(';', "\nGO");
    let text = text.replace("INTO xxl_job_info", "[dbo].[xxl_job_info]");
    assert_eq!(param(&import(&text).unwrap()), STORED);
}

#[test]
fn a_backslash_that_could_be_either_gets_a_remark() {
    let imported = import(&script("", r"'it\'s a::b\n'")).unwrap();
    assert_eq!(param(&imported), "it's a::b\n");
    assert!(is_dialect_doubted(&imported));
    assert!(!is_dialect_doubted(
        &import(&script("", "'plain'")).unwrap()
    ));
    let refusal = import(&script("", r"'D:\'")).unwrap_err();
    assert!(refusal.message.contains("standard_conforming_strings"));
}

#[test]
fn what_only_a_database_could_work_out_is_reported() {
    for expression in ["concat('a', 'b')", "'a' || 'b'", "@param"] {
        let imported = import(&script("", expression)).unwrap();
        at_lines(&imported.errors, &[(3, "executor_param is an expression")]);
    }
    let changed = script("DELETE FROM xxl_job_info;", "'a'") + "UPDATE xxl_job_info SET id = 2;";
    at_lines(&import(&changed).unwrap().remarks, &[(4, "this UPDATE")]);
}

#[test]
fn a_dump_gives_the_same_jobs_however_it_was_saved() {
    for name in ["cases/xxl-pg-copy.sql", "cases/xxl-seed-script.sql"] {
        same_as_saved(&data(name), |text| import(text).unwrap());
    }
}

#[test]
fn ids_that_are_all_left_to_the_database_count_from_1() {
    let numbered = script("", "'a'");
    let unnumbered = numbered
        .replace("(id, ", "(")
        .replace("VALUES (1, ", "VALUES (");
    assert_eq!(
        import(&unnumbered).unwrap().jobs,
        import(&numbered).unwrap().jobs
    );
    let mixed = numbered.clone() + unnumbered.lines().last().unwrap();
    at_lines(&import(&mixed).unwrap().errors, &[(4, "no id")]);
}

#[test]
fn a_damaged_dump_is_refused_at_its_line() {
    let copy = data("cases/xxl-pg-copy.sql");
    let columns = String::from_iter((0..100).map(|number| format!("c{number} int, ")));
    for (text, line, complaint) in [
        (
            copy.trim_end().trim_end_matches("\\.").to_owned(),
            28,
            "cut short",
        ),
        (copy.replace("\texport\t", "\t"), 29, "14 values"),
        (copy.replace("export\t", "\\101\t"), 29, "does not write"),
        (copy.replace("FROM stdin", "FROM stdin CSV"), 25, "options"),
        (
            copy.replace("= on", "= off"),
            1,
            "standard_conforming_strings",
        ),
        (script("", "'a') (2"), 3, "a comma"),
        (
            script("", "'a'").replace(" INTO", "\u{a0}INTO"),
            2,
            "no-break space",
        ),
        (
            script("", "'a'").replace("VALUES (1, 1", "SELECT (1, 1"),
            3,
            "VALUES",
        ),
        (
            script(
                &format!("CREATE TABLE xxl_job_info ({columns} id int);"),
                "'a'",
            ),
            3,
            "100 columns",
        ),
    ] {
        let refusal = import(&text).unwrap_err();
        at_lines(&[refusal], &[(line, complaint)]);
    }
}

#[test]
fn a_backslash_means_what_it_does_in_the_sql_mode_of_mysql() {
    let (written, escaped) = (r"'C:\app\files\t\%\\''n'", "C:appfiles\t\\%\\'n");
    let plain = r"C:\app\files\t\%\\'n";
    let on = "/*!40101 SET @OLD=@@SQL_MODE, SQL_MODE='ANSI,NO_BACKSLASH_ESCAPES' */;";
    for (before, stored) in [
        ("DROP TABLE `t`;", escaped),
        (on, plain),
        ("SET @@session.sql_mode = no_backslash_escapes;", plain),
        (
            "SET sql_mode := CONCAT(@@sql_mode, ',NO_BACKSLASH_ESCAPES');",
            plain,
        ),
        ("SET GLOBAL sql_mode = 'NO_BACKSLASH_ESCAPES';", escaped),
        (&format!("{on} SET sql_mode = @old;"), escaped),
        (
            &format!("{on} SET @saved = @@sql_mode; SET sql_mode = ''; SET sql_mode = @saved;"),
            plain,
        ),
        (
            &format!(
                "{on} SET sql_mode = (SELECT REPLACE(@@sql_mode, 'NO_BACKSLASH_ESCAPES', ''));"
            ),
            escaped,
        ),
    ] {
        assert_eq!(
            param(&import(&script(before, written)).unwrap()),
            stored,
            "{before}"
        );
    }
    assert_eq!(param(&import(&script(on, r"'a;D:\'")).unwrap()), r"a;D:\");
}
