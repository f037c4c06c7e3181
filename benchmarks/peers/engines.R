# As engines.py. For leaps, the answer is the least RSS of each size.
arguments <- commandArgs(trailingOnly = TRUE)
width <- as.integer(arguments[3])
table <- matrix(readBin(arguments[2], "double", file.size(arguments[2]) / 8), ncol = width + 1)
x <- table[, 1:width]
y <- table[, width + 1]

run <- switch(arguments[1],
  lm = function() { b <- coef(lm(y ~ x - 1)); ifelse(is.na(b), 0, b) },
  cv.glmnet = function() head(predict(glmnet::cv.glmnet(x, y), x, s = "lambda.min"), 200),
  bam = function() mgcv::bam(
    reformulate(sprintf("s(X%d)", 1:width), "y"), data = data.frame(x, y), discrete = TRUE
  )$fitted.values[1:200],
  leaps = function() summary(leaps::regsubsets(x, y, nvmax = width, really.big = TRUE))$rss
)
invisible(loadNamespace(switch(arguments[1], leaps = "leaps", bam = "mgcv", "glmnet")))
requests <- file("stdin", "r")
while (length(readLines(requests, 1))) {
  seconds <- system.time(answer <- run())[3]
  cat(format(c(seconds, answer), digits = 17), "\n")
  flush(stdout())
}
