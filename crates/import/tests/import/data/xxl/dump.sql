/*M!999999\- enable the sandbox mode */
-- A model-written sample, in the form that mysqldump writes.
/*!40101 SET NAMES utf8mb4 */;
/*!40103 SET TIME_ZONE='+00:00' */;

DROP TABLE IF EXISTS `xxl_job_group`;
CREATE TABLE `xxl_job_group` (
  `id` int NOT NULL AUTO_INCREMENT,
  `app_name` varchar(64) NOT NULL COMMENT '应用; (名称)',
  `title` varchar(12) NOT NULL,
  `address_type` tinyint NOT NULL DEFAULT '0',
  `address_list` text,
  `update_time` datetime DEFAULT NULL,
  PRIMARY KEY (`id`),
  KEY `by_name` (`app_name`,`title`)
) ENGINE=InnoDB AUTO_INCREMENT=3 DEFAULT CHARSET=utf8mb4;

LOCK TABLES `xxl_job_group` WRITE;
/*!40000 ALTER TABLE `xxl_job_group` DISABLE KEYS */;
INSERT INTO `xxl_job_group` VALUES (1,'billing','计费',0,'http://127.0.0.1:9001/','2027-01-01 08:00:00'),(2,'ops','运维',1,'http://127.0.0.1:9002/, http://127.0.0.1:9003',NULL);
UNLOCK TABLES;

INSERT INTO `xxl_job_user` VALUES (1,'admin','x',1,NULL);

INSERT INTO `xxl_job_info` VALUES
(1,1,'每周对账','2026-01-01 08:00:00',NULL,'billing team','billing@example.com','CRON','0 0 2 ? * 2','DO_NOTHING','SHARDING_BROADCAST','settle','{\"day\": \"it\'s, (last)\"}','SERIAL_EXECUTION',600,2,'BEAN','','',NULL,'2,3',1,0,1798999200000),
(2,1,'报表','2026-01-01 08:00:00',NULL,'','','CRON','0 0 9 * * ?','DO_NOTHING','FIRST','report','','DISCARD_LATER',0,0,'BEAN','','',NULL,'3',0,0,0),
(3,1,'报表','2026-01-01 08:00:00',NULL,'','','FIX_RATE','90','FIRE_ONCE_NOW','CONSISTENT_HASH','mail',NULL,'COVER_EARLY',0,0,'BEAN',NULL,'',NULL,'1,99',1,0,1798761607000),
(4,2,'清理 /tmp','2026-01-01 08:00:00',NULL,'','','CRON','0 0 3 L * ? *','FIRE_ONCE_NOW','BUSYOVER','','7','SERIAL_EXECUTION',0,0,'GLUE_SHELL','#!/bin/bash\n# 清理; 一周前\nprintf \'%s\\n\' \"$1\"\n','',NULL,'',0,0,0),
(5,2,'by hand','2026-01-01 08:00:00',NULL,'','','NONE','','DO_NOTHING','LEAST_RECENTLY_USED','fix','','SERIAL_EXECUTION',0,0,'BEAN','','',NULL,NULL,0,0,0),
(6,2,'typo','2026-01-01 08:00:00',NULL,'','','CRON','0 0 25 * * ?','DO_NOTHING','ROUND','fix','','SERIAL_EXECUTION',0,0,'BEAN','','',NULL,'',0,0,0);
