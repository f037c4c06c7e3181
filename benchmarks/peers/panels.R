# As engines.R, for a table whose last two features are absorbed. The answer is the t values.
arguments <- commandArgs(trailingOnly = TRUE)
width <- as.integer(arguments[2])
rows <- as.data.frame(matrix(readBin(arguments[1], "double", file.size(arguments[1]) / 8), ncol = width + 1))
features <- paste0("x", 1:(width - 2))
names(rows) <- c(features, "first", "second", "y")
rows$first <- as.integer(rows$first)
rows$second <- as.integer(rows$second)

suppressMessages(library(fixest))
setFixest_nthreads(0) # every core
formula <- as.formula(paste("y ~", paste(features, collapse = " + "), "| first + second"))
run <- function() tstat(feols(formula, rows, vcov = ~first))
times <- c()
while (length(times) < 7 && sum(times) < 8) times <- c(times, system.time(answer <- run())[3])
cat(format(c(min(times), answer), digits = 17))
