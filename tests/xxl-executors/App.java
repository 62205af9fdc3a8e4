import com.xxl.job.core.context.XxlJobHelper;
import com.xxl.job.core.executor.impl.XxlJobSimpleExecutor;
import com.xxl.job.core.handler.annotation.XxlJob;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.StandardOpenOption;
import java.util.List;

/** An application as XXL-JOB users write one. Arguments: app name, port, token, admin addresses. */
public class App {
    /** Adds a line to the file that the parameter names. */
    @XxlJob("count")
    public void count() throws IOException {
        String line = XxlJobHelper.getShardIndex() + "/" + XxlJobHelper.getShardTotal() + "\n";
        Path file = Path.of(XxlJobHelper.getJobParam());
        Files.writeString(file, line, StandardOpenOption.CREATE, StandardOpenOption.APPEND);
    }

    /** Runs until the file that the parameter names exists. */
    @XxlJob("wait")
    public void await() throws InterruptedException {
        XxlJobHelper.log("等待 " + XxlJobHelper.getJobParam());
        while (!Files.exists(Path.of(XxlJobHelper.getJobParam()))) {
            Thread.sleep(50);
        }
    }

    @XxlJob("fail")
    public void fail() {
        throw new IllegalStateException("bad data");
    }

    public static void main(String[] arguments) throws Exception {
        XxlJobSimpleExecutor executor = new XxlJobSimpleExecutor();
        executor.setAppname(arguments[0]);
        executor.setIp("127.0.0.1");
        executor.setPort(Integer.parseInt(arguments[1]));
        executor.setAccessToken(arguments[2]);
        executor.setAdminAddresses(arguments[3]);
        executor.setLogPath(Path.of("logs").toAbsolutePath().toString());
        executor.setXxlJobBeanList(List.of(new App()));
        executor.start();
        Runtime.getRuntime().addShutdownHook(new Thread(executor::destroy));
        Thread.currentThread().join();
    }
}
