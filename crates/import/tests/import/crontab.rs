use quorate_import::crontab::{self, Format};
use quorate_import::{Imported, Settings};
use quorate_model::{Missed, Overlap, Span};

use crate::{at_lines, data, in_zone, jobs, names, same_as_saved, settings, times};

fn user(text: &str) -> Imported {
    crontab::import(text, Format::User, &settings())
}

fn case(name: &str) -> Imported {
    let text = data(&format!("crontabs/{name}.crontab"));
    let format = match name.starts_with("system") {
        true => Format::System,
        false => Format::User,
    };
    let import = |text: &str| crontab::import(text, format, &in_zone("UTC"));
    same_as_saved(&text, import);
    import(&text)
}

fn programs(imported: &Imported) -> Vec<String> {
    let program = |name: String| name.rsplit_once('-').unwrap().0.to_owned();
    names(imported).into_iter().map(program).collect()
}

#[test]
fn a_line_keeps_the_habits_of_cron() {
    let [job] = &jobs(&case("user-one-line"))[..] else {
        panic!()
    };
    assert_eq!(job.cron.as_deref(), Some("*/15 * * * *"));
    assert_eq!(job.shell.as_deref(), Some("/opt/example/bin/poll-inbox"));
    assert_eq!(
        (job.overlap, job.missed),
        (Some(Overlap::Allow), Some(Missed::Skip))
    );
}

#[test]
fn variables_and_the_shell_are_kept() {
    let imported = case("user-webapp");
    let wanted = [
        "run-queue",
        "heartbeat",
        "rebuild-index",
        "monthly-statement",
        "refresh-prices",
    ];
    assert_eq!(programs(&imported), wanted);
    let jobs = jobs(&imported);
    let command = ["/bin/bash", "-c", "$APP_DIR/bin/monthly-statement"];
    assert_eq!(jobs[3].command.as_ref().unwrap(), &command);
    assert_eq!(
        jobs[0].env.as_ref().unwrap()["APP_DIR"],
        "/opt/example/shop".into()
    );
    assert_eq!(jobs[0].description, None);
    at_lines(
        &imported.remarks,
        &[(4, "no mail is sent"), (12, "commented out")],
    );
}

#[test]
fn reboot_is_reported_and_the_other_nicknames_are_kept() {
    let imported = case("user-nicknames");
    let crons = Vec::from_iter(jobs(&imported).into_iter().flat_map(|job| job.cron));
    assert_eq!(crons, ["@hourly", "@daily", "@weekly", "*/10 7-22 * * *"]);
    at_lines(&imported.errors, &[(4, "@reboot")]);
    at_lines(&imported.remarks, &[]);
}

#[test]
fn percent_signs_mean_what_they_do_in_cron() {
    let imported = case("user-percent");
    let jobs = jobs(&imported);
    let script = |index: usize| jobs[index].command.as_ref().unwrap()[2].as_str();
    assert!(script(0).ends_with("db-$(date +%Y%m%d).sql"));
    assert_eq!(
        jobs[0].description.as_deref(),
        Some("A dated file name needs escaped percent signs")
    );
    assert_eq!(script(3), "/opt/example/bin/notify");
    assert_eq!(
        jobs[3].stdin.as_deref(),
        Some("Weekly reminder\n\nCheck the restore log.\n")
    );
    assert!(script(4).ends_with("db-$(date +"));
    assert_eq!(jobs[4].stdin.as_deref(), Some("F).sql\n"));
    at_lines(&imported.remarks, &[(11, "a bare %")]);
    assert_eq!(
        programs(&imported),
        ["dump", "fetch-rates", "verify-archive", "notify", "dump"]
    );
}

#[test]
fn a_zone_applies_to_the_lines_below_it() {
    let jobs = jobs(&case("user-timezones"));
    let zones = Vec::from_iter(jobs.iter().flat_map(|job| job.timezone.as_deref()));
    assert_eq!(
        zones,
        [
            "UTC",
            "Europe/Berlin",
            "America/New_York",
            "America/New_York",
            "UTC"
        ]
    );
    assert_eq!(jobs[4].env.as_ref().unwrap()["TZ"], "Asia/Tokyo".into());
    let autumn = times(&jobs[1], "2027-10-30T12:00:00Z".parse().unwrap(), 2);
    assert_eq!(autumn, ["2027-10-31T00:30:00Z", "2027-11-01T01:30:00Z"]);
    let unknown = user("CRON_TZ=Mars/Base\n@daily a\nCRON_TZ=\n@daily b");
    at_lines(&unknown.errors, &[(2, "Mars/Base")]);
    assert_eq!(programs(&unknown), ["b"]);
}

#[test]
fn a_system_file_names_accounts() {
    let jobs = jobs(&case("system-etc-crontab"));
    assert_eq!(jobs.len(), 4);
    assert!(jobs.iter().all(|job| job.user.as_deref() == Some("root")));
    assert_eq!(
        jobs[0].shell.as_deref(),
        Some("cd / && /opt/example/bin/run-dir hourly")
    );
    assert_eq!(times(&jobs[2], settings().now, 1), ["2027-01-03T05:44:00Z"]);
    let disabled = case("system-cron-d-disabled");
    assert!(disabled.jobs.is_empty() && disabled.errors.is_empty());
    let no_column = crontab::import(
        "@daily /bin/a b\n@daily cd /srv && a",
        Format::System,
        &settings(),
    );
    at_lines(&no_column.errors, &[(1, "an account"), (2, "an account")]);
}

#[test]
fn mistakes_are_named_by_line_and_the_rest_is_imported() {
    let imported = case("user-pasted-mistakes");
    assert_eq!(jobs(&imported).len(), 3);
    assert_eq!(
        imported.jobs[0].env.as_ref().unwrap()["MAILTO"],
        "root HOME=/".into()
    );
    at_lines(
        &imported.errors,
        &[(1, "not imported"), (2, "not imported")],
    );
    let remarks = [
        (3, "one variable"),
        (3, "no mail"),
        (6, "<install_dir>"),
        (7, "--system"),
    ];
    at_lines(&imported.remarks, &remarks);
    at_lines(
        &user("61 * * * * a\n* * * * *\n").errors,
        &[(1, "minute"), (2, "a command")],
    );
}

#[test]
fn what_will_differ_is_said() {
    let imported = user("0 0 31 2 * off\n0 22-2 * * * a\n@daily serve &\nPATH=$PATH:/opt");
    assert_eq!(jobs(&imported)[0].cron, None);
    let remarks = [
        (1, "can never fire"),
        (2, "wraps"),
        (3, "setsid"),
        (4, "not expanded"),
    ];
    at_lines(&imported.remarks, &remarks);
    for option in ["--host", "--user", "--timezone"] {
        assert!(
            imported
                .remarks
                .iter()
                .any(|remark| remark.message.contains(option))
        );
    }
}

#[test]
fn home_and_a_random_delay_are_kept() {
    let job = &jobs(&user("HOME = \"/srv/app\"\nRANDOM_DELAY=5\n@daily a"))[0];
    assert_eq!(
        (job.dir.as_deref(), job.jitter),
        (Some("/srv/app"), Some(Span::seconds(300)))
    );
}

#[test]
fn a_name_depends_only_on_its_own_line_and_host() {
    let line = "0 1 * * * cd /srv && flock -n /tmp/b.lock php8.2 bin/backup.php db\n";
    let on = |host: &str, text: &str| {
        let host = Some(host.to_owned());
        crontab::import(text, Format::User, &Settings { host, ..settings() })
    };
    let alone = on("web-1", line);
    // Jobs in a cluster have these names, so a later version must give the same.
    assert_eq!(names(&alone), ["web-1-backup-a9326f"]);
    assert_eq!(alone.jobs[0].selector.as_ref().unwrap()["host"], "web-1");
    assert_ne!(names(&on("web-2", line)), names(&alone));
    let among = names(&on(
        "web-1",
        &format!("PATH=/bin\n@daily backup\n{line}{line}"),
    ));
    assert_eq!(
        among[1..],
        [names(&alone)[0].clone(), format!("{}-2", among[1])]
    );
    assert_ne!(
        names(&on("web-1", &format!("STAGE=test\n{line}"))),
        names(&alone)
    );
}

#[test]
fn a_users_crontab_runs_as_its_owner_under_the_same_names() {
    let import = |format, user: Option<&str>| {
        let (owner, user) = (Some("ada".to_owned()), user.map(str::to_owned));
        crontab::import(
            "@daily a",
            format,
            &Settings {
                owner,
                user,
                ..settings()
            },
        )
    };
    let owned = import(Format::User, None);
    assert_eq!(owned.jobs[0].user.as_deref(), Some("ada"));
    assert_eq!(names(&owned), names(&user("@daily a")));
    assert!(format!("{:?}", owned.remarks).contains("will run as ada"));
    assert_eq!(
        import(Format::User, Some("bo")).jobs[0].user.as_deref(),
        Some("bo")
    );
    assert_eq!(import(Format::Supercronic, None).jobs[0].user, None);
}

#[test]
fn a_password_is_pointed_out_and_not_repeated() {
    let imported = user(
        "PGPASSWORD=hunter2\nDB=postgres://app:hunter2@db/shop\nSSH_KEY=/etc/key\nTOKEN=\nBYPASS=1\n@daily a",
    );
    let remarks = [
        (1, r#"PGPASSWORD = { secret = "pgpassword" }"#),
        (2, "DB looks like"),
    ];
    at_lines(&imported.remarks, &remarks);
    assert!(!format!("{:?}", imported.remarks).contains("hunter2"));
}

#[test]
fn supercronic_has_its_own_fields_and_habits() {
    let import = |text: &str| crontab::import(text, Format::Supercronic, &in_zone("UTC"));
    let imported = import(
        "@daily date +%F\n30 0 9 * * 0,5#2 * a\n0 0 */2 * 1 b\n0 0 1 * 1 2030 c\n0 0 9 * * 1 d\n\
         CRON_TZ=Asia/Tokyo",
    );
    let jobs = jobs(&imported);
    assert_eq!(jobs[0].shell.as_deref(), Some("date +%F"));
    assert_eq!(jobs[0].overlap, Some(Overlap::Skip));
    let sunday_and_friday = ["2027-01-03T00:00:30Z", "2027-01-08T00:00:30Z"];
    assert_eq!(times(&jobs[1], settings().now, 2), sunday_and_friday);
    assert_eq!(jobs[2].cron.as_deref(), Some("0 0 1-31/2 * 1"));
    at_lines(&imported.errors, &[(4, "not both"), (5, "is the year")]);
}

#[test]
fn a_command_is_not_taken_for_a_field_or_an_account() {
    let imported = user("@daily 7z a b\n@daily find /tmp\n@daily php8.2 /srv/a\n@daily monitor a");
    assert_eq!(imported.jobs.len(), 4);
    at_lines(&imported.remarks, &[]);
    at_lines(&user("@daily -s a").errors, &[(1, "the option -s")]);
}
