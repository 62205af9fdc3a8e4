package example;

import java.time.Instant;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;
import org.springframework.boot.SpringApplication;
import org.springframework.boot.autoconfigure.SpringBootApplication;
import org.springframework.scheduling.annotation.EnableScheduling;
import org.springframework.scheduling.annotation.Scheduled;

/** An application that knows nothing of Quorate. Left to Spring, each instance would run every method. */
@SpringBootApplication
@EnableScheduling
public class Shop {
    private static final Logger LOG = LoggerFactory.getLogger(Shop.class);

    public static void main(String[] args) {
        SpringApplication.run(Shop.class, args);
    }

    @Scheduled(fixedRate = 1000)
    public void expireCarts() {
        LOG.info("expired the carts at {}", Instant.now());
    }

    @Scheduled(fixedDelayString = "${shop.mail-delay:PT3S}")
    public void sendMail() {
        LOG.info("sent the mail at {}", Instant.now());
    }

    @Scheduled(cron = "*/5 * * * * *", zone = "Asia/Shanghai")
    public void countStock() {
        LOG.info("counted the stock at {}", Instant.now());
    }
}
