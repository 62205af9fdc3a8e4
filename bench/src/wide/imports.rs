//! Turning each other scheduler's file into a job file.

use quorate_model::limits;
use support::Cli;

use super::timings::{Timings, command, has_lines};

/// A kind of file, as its start, the text of one job, and its end.
struct Source {
    name: &'static str,
    start: &'static str,
    /// `NUMBER` stands for the job's number, and `TIME` for its minute and hour.
    job: &'static str,
    end: &'static str,
}

const SOURCES: [Source; 5] = [
    Source {
        name: "crontab",
        start: "PATH=/usr/bin:/bin\n",
        job: "TIME * * * /opt/shop/report --shop NUMBER\n",
        end: "",
    },
    Source {
        name: "kubernetes",
        start: "",
        job: "---\napiVersion: batch/v1\nkind: CronJob\nmetadata: { name: report-NUMBER, namespace: shop }\n\
              spec:\n  schedule: 'TIME * * *'\n  jobTemplate:\n    spec:\n      template:\n        spec:\n          \
              containers: [{ name: report, image: report }]\n",
        end: "",
    },
    Source {
        name: "elasticjob",
        start: "elasticjob:\n  reg-center:\n    namespace: shop\n  jobs:\n",
        job: "    report-NUMBER:\n      elasticJobClass: com.example.Report\n      cron: 0 TIME * * ?\n      \
              shardingTotalCount: 1\n",
        end: "",
    },
    Source {
        name: "quartz",
        start: "<job-scheduling-data><schedule>\n",
        job: "<job><name>report-NUMBER</name><job-class>com.example.Report</job-class></job>\n\
              <trigger><cron><name>daily-NUMBER</name><job-name>report-NUMBER</job-name>\
              <cron-expression>0 TIME * * ?</cron-expression></cron></trigger>\n",
        end: "</schedule></job-scheduling-data>\n",
    },
    Source {
        name: "xxl-job",
        start: "INSERT INTO xxl_job_group (id, app_name) VALUES (1, 'shop');\n",
        job: "INSERT INTO xxl_job_info (id, job_group, job_desc, schedule_type, schedule_conf, trigger_status, \
              executor_route_strategy, executor_handler, glue_type) \
              VALUES (NUMBER, 1, 'Report NUMBER', 'CRON', '0 TIME * * ?', 1, 'ROUND', 'report', 'BEAN');\n",
        end: "",
    },
];

pub fn measure(timings: &mut Timings) {
    let folder = tempfile::tempdir().unwrap();
    for jobs in [100, limits::JOBS_PER_REQUEST] {
        timings.set_size(jobs, "jobs");
        for source in &SOURCES {
            let job = |number: usize| {
                let time = format!("{} {}", number % 60, number / 60 % 24);
                let job = source.job.replace("TIME", &time);
                job.replace("NUMBER", &number.to_string())
            };
            let middle = String::from_iter((1..=jobs).map(job));
            let text = [source.start, &middle, source.end].concat();
            std::fs::write(folder.path().join("jobs"), text).unwrap();
            timings.time(&format!("`import {}`", source.name), |_| {
                let words = ["import", source.name, "jobs", "--timezone", "UTC"];
                command(Cli::new(folder.path(), &words), has_lines(jobs, "[[job]]"))
            });
        }
    }
}
